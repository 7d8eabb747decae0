"""The contract, over real gRPC sockets, as an outside client meets it."""

import queue as queues
from contextlib import closing, suppress

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from repertory.errors import InputError
from repertory.transport.rpc import Client
from repertory.v1 import replay_pb2 as pb
from repertory.v1.experience_pb2 import Episodes
from repertory.v1.run_pb2 import OUTCOME_FINISHED, Epoch, EvaluateJob, Job, JobResult, Weights
from tests.replay.tables import block, buffer, queue, spec_of
from tests.waiting import until

Code = grpc.StatusCode


class Call:
    """A stream that is read only when the test says so."""

    def __init__(self, method, first):
        self.outbox = queues.SimpleQueue()
        self.call = method(iter(self.outbox.get, None), timeout=60)
        self.send = self.outbox.put
        self.send(first)

    def read(self, wanted=lambda _: True):
        return next(response for response in self.call if wanted(response))

    def error(self):
        with pytest.raises(grpc.RpcError) as end:
            list(self.call)
        return end.value.code()


def open_run(client, layout, epoch=1, tensors=b"w0", **spec):
    request = pb.OpenRunRequest(
        spec=spec_of(layout, **spec), epoch=epoch, weights={"tensors": tensors}
    )
    client.stub.OpenRun(request, wait_for_ready=True, timeout=60)
    return Epoch(run_id=request.spec.id, number=epoch)


def attend(client, name="a", **heartbeat):
    return Call(client.stub.Attend, pb.AttendRequest(actor_id=name, **heartbeat))


def learn(client, epoch):
    return Call(client.stub.Learn, pb.LearnRequest(epoch=epoch))


def blocks_for(layout, assignment, sequence=0):
    epoch = assignment.epoch.number
    return [block(layout, e.slot, sequence, epoch=epoch, lease=e.id) for e in assignment.leases]


def insert(client, blocks, run_id="run"):
    (response,) = client.stub.Insert(iter([pb.InsertRequest(run_id=run_id, blocks=blocks)]))
    return list(response.receipts)


def refusal(call, *arguments, **keywords):
    with pytest.raises(grpc.RpcError) as raised:
        call(*arguments, **keywords)
    return raised.value.code(), raised.value.details()


def test_health_and_reflection_answer(client):
    with grpc.insecure_channel(client.address) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check
        request = health_pb2.HealthCheckRequest(service="repertory.v1.ReplayService")
        assert check(request).status == health_pb2.HealthCheckResponse.SERVING
        database = ProtoReflectionDescriptorDatabase(channel)
        assert request.service in database.get_services()
        assert database.FindFileContainingSymbol("repertory.v1.Block").message_type


def test_retried_write_is_stored_once_and_a_stale_one_never(client):
    layout = buffer()
    open_run(client, layout)
    blocks = blocks_for(layout, attend(client).read())
    assert insert(client, blocks[:1]) == [pb.RECEIPT_STORED]
    assert insert(client, blocks) == [pb.RECEIPT_DUPLICATE, pb.RECEIPT_STORED]
    assert insert(client, blocks, run_id="other") == [pb.RECEIPT_STALE] * 2
    open_run(client, layout, epoch=2)
    assert insert(client, blocks) == [pb.RECEIPT_STALE] * 2
    assert client.status().tables[0].rows == 16


def test_credit_freed_by_an_acknowledgement_comes_with_the_weights_published_beside_it(client):
    layout = queue(lag=0)
    learner, actor = learn(client, open_run(client, layout)), attend(client)
    first = actor.read()
    assert (first.slot_credit, first.weights.tensors) == ({0: 1, 1: 1}, b"w0")
    insert(client, blocks_for(layout, first))
    assert len(learner.read().fetch.reports) == 2
    learner.send(pb.LearnRequest(weights=Weights(version=1, tensors=b"w1"), acknowledge=True))
    assert actor.read(lambda response: response.slot_credit[0] == 2).weights.tensors == b"w1"


def test_weights_and_blocks_over_four_mebibytes_arrive(client):
    layout, tensors = queue(slots=1, padding=200_000), bytes(range(256)) * 40_000
    learner = learn(client, open_run(client, layout, tensors=tensors))
    assignment = attend(client).read()
    (large,) = blocks_for(layout, assignment)
    insert(client, [large])
    assert len(large.rows) > 4 * 2**20
    assert (assignment.weights.tensors, learner.read().fetch.rows) == (tensors, large.rows)


def test_slow_actor_skips_to_the_newest_weights(client):
    learner = learn(client, open_run(client, queue()))
    with closing(Client(client.address)) as own_channel:
        actor = attend(own_channel)
        actor.read()
        for version in range(1, 61):
            learner.send(pb.LearnRequest(weights=Weights(version=version, tensors=bytes(2**22))))
        learner.send(pb.LearnRequest(progress={"updates": 1}))
        until(lambda: client.status().progress.updates)
        received = [actor.read().weights.version]
        while received[-1] != 60:
            received.append(actor.read().weights.version)
    assert len(received) < 30


def test_more_streams_than_any_thread_pool_are_all_served(client):
    open_run(client, queue(slots=4))
    actors = [attend(client, f"actor{number}") for number in range(150)]
    assert sorted(actor.read().actor_index for actor in actors) == list(range(150))
    assert len(client.status().actors) == 150


def test_slots_and_job_of_an_actor_that_dies_go_to_another(client):
    layout = queue(slots=1)
    open_run(client, layout)
    first = attend(client, "first")
    old = first.read()
    jobs = [Job(evaluate=EvaluateJob(seeds=[seed])) for seed in (10, 20)]
    done = client.stub.RunJobs.future(pb.RunJobsRequest(jobs=jobs, weights={"tensors": b"held"}))
    assert first.read(lambda response: response.job_id).job == jobs[0]
    second = attend(client, "second")
    offers = [second.read(lambda response: response.HasField("job"))]
    first.call.cancel()
    new = second.read(lambda response: response.leases)
    assert insert(client, blocks_for(layout, old)) == [pb.RECEIPT_STALE]
    assert insert(client, blocks_for(layout, new)) == [pb.RECEIPT_STORED]
    for remaining in (1, 0):
        result = JobResult(episodes=Episodes(returns=offers[-1].job.evaluate.seeds))
        second.send(pb.AttendRequest(actor_id="second", results={offers[-1].job_id: result}))
        offers += [second.read(lambda response: response.HasField("job")) for _ in range(remaining)]
    assert [(offer.job, offer.job_weights.tensors) for offer in offers] == [
        (job, b"held") for job in reversed(jobs)
    ]
    assert [result.episodes.returns[0] for result in done.result(60).results] == [10, 20]


def test_silent_actor_loses_its_leases(client):
    open_run(client, queue(), lease_seconds=0.2)
    assert attend(client).error() == Code.DEADLINE_EXCEEDED
    assert not client.status().actors


def test_restarted_service_has_the_buffer_and_lets_actors_keep_their_leases(start_service):
    layout = buffer()
    with start_service() as address, closing(Client(address)) as client:
        open_run(client, layout)
        before = attend(client).read()
        insert(client, blocks_for(layout, before))
    with start_service() as address, closing(Client(address)) as client:
        actor = attend(client, run_id="run", leases=before.leases)
        assert not actor.read().HasField("epoch")
        assert len(learn(client, open_run(client, layout, epoch=2)).read().fetch.reports) == 2
        after = actor.read(lambda response: response.leases).leases
    assert [(e.id, e.next_sequence) for e in after] == [(e.id, 1) for e in before.leases]


def test_learner_of_an_earlier_epoch_is_fenced_off(client):
    layout = queue()
    stale = learn(client, open_run(client, layout, epoch=1))
    stale.send(pb.LearnRequest(progress={"updates": 1}))
    until(lambda: client.status().progress.updates)
    open_run(client, layout, epoch=2)
    assert stale.error() == Code.FAILED_PRECONDITION
    code, details = refusal(open_run, client, layout, epoch=2)
    assert (code, "out of date" in details) == (Code.FAILED_PRECONDITION, True)
    assert client.status().epoch.number == 2


def test_second_run_is_refused_until_the_first_is_closed(client):
    epoch = open_run(client, queue())
    code, details = refusal(open_run, client, queue(), run_id="second")
    assert (code, "busy with run run" in details) == (Code.FAILED_PRECONDITION, True)
    client.stub.CloseRun(pb.CloseRunRequest(epoch=epoch, outcome=OUTCOME_FINISHED))
    assert open_run(client, queue(), run_id="second") == client.status().epoch


def test_redis_that_refuses_writes_is_named_as_the_cause(client, store):
    store.config_set("maxmemory", 1)
    code, details = refusal(open_run, client, buffer())
    assert (code, "maxmemory" in details) == (Code.RESOURCE_EXHAUSTED, True)


def test_returning_actor_keeps_its_index(client):
    assert attend(client, actor_index=3).read().actor_index == 3


def test_second_service_cannot_share_a_port(client, start_service):
    with pytest.raises(InputError, match="the port is taken"), start_service(client.address):
        pass


def test_redis_data_of_a_newer_format_is_refused_by_name(client, store):
    open_run(client, buffer())
    assert store.hget("repertory:{run}:run", "format") == b"1"
    store.hset("repertory:{run}:run", "format", 3)
    assert "in format 3" in refusal(open_run, client, buffer(), epoch=2)[1]


def test_block_without_steps_is_taken_and_bad_requests_are_refused(client):
    layout = queue(slots=1)
    learner = learn(client, open_run(client, layout))
    (lease,) = attend(client).read().leases
    empty = block(layout, 0, 0, steps=0, epoch=1, lease=lease.id)
    assert insert(client, [empty]) == [pb.RECEIPT_STORED]
    assert learner.read().fetch.reports[0].steps == 0
    assert refusal(insert, client, [block(layout, 5, 0)])[0] == Code.INVALID_ARGUMENT
    assert refusal(open_run, client, layout, 2, run_id="a:b")[0] == Code.INVALID_ARGUMENT
    assert refusal(client.stub.OpenRun, pb.OpenRunRequest())[0] == Code.INVALID_ARGUMENT
    assert attend(client, name="").error() == Code.INVALID_ARGUMENT
    assert client.status().tables[0].inserted_blocks == 1


def test_stall_says_who_waits_for_whom(client, monkeypatch):
    monkeypatch.setattr("repertory_replay.status.STALL_SECONDS", 0)
    layout = queue(slots=1)
    assert "waits for a learner" in client.status().stall
    learner = learn(client, open_run(client, layout))
    until(lambda: client.status().stall == "The learner waits for actors, and none is connected.")
    actor = attend(client, "slowpoke")
    assignment = actor.read()
    assert client.status().stall == "The learner waits for a block of slot 0 from actor slowpoke."
    insert(client, blocks_for(layout, assignment))
    assert "wait for the learner, which has not finished" in client.status().stall
    learner.call.cancel()
    until(lambda: "which has disconnected" in client.status().stall)


def test_service_of_an_earlier_epoch_cannot_write_over_the_new_one(client, start_service, store):
    layout = buffer()
    open_run(client, layout)
    actor = attend(client)
    late = blocks_for(layout, actor.read())
    with start_service() as address, closing(Client(address)) as successor:
        open_run(successor, layout, epoch=2)
        assert refusal(insert, client, late)[0] == Code.UNAVAILABLE
    assert store.keys("*page*") == []


def test_order_fails_if_the_learner_leaves_without_answering(client):
    learner = learn(client, open_run(client, buffer()))

    def placed():
        order = client.stub.SaveCheckpoint.future(pb.SaveCheckpointRequest())
        with suppress(grpc.FutureTimeoutError):
            return not order.exception(timeout=0.5)  # Refused, until the learner's call has come.
        return order

    order = until(placed)
    assert learner.read().order == pb.ORDER_SAVE
    learner.call.cancel()
    assert (order.code(), order.details()) == (
        Code.UNAVAILABLE,
        "The learner left before it had answered.",
    )
