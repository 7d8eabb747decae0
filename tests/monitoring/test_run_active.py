"""The gauge by which the alerts tell a run that has ended from one whose learner has died."""

from prometheus_client import REGISTRY

from repertory.v1 import replay_pb2 as pb
from repertory.v1.run_pb2 import OUTCOME_FINISHED
from tests.waiting import until


def active():
    return REGISTRY.get_sample_value("repertory_replay_run_active")


def test_run_is_active_without_its_learner_until_it_is_closed(client):
    until(lambda: active() == 0)
    client.stub.OpenRun(pb.OpenRunRequest(spec={"id": "run", "lease_seconds": 60}, epoch=1))
    until(lambda: active() == 1)
    client.stub.CloseRun(pb.CloseRunRequest(epoch=client.status().epoch, outcome=OUTCOME_FINISHED))
    until(lambda: active() == 0)
