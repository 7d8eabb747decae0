"""A local run's one address, in front of servers that stand for its processes."""

import socket
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest
from prometheus_client import CollectorRegistry, Counter, start_http_server
from prometheus_client.parser import text_string_to_metric_families

from repertory.deploy.local.scrape import Scrape
from repertory.errors import InputError, RunError
from repertory.v1.replay_pb2 import GetStatusResponse
from tests.ports import free_address

ANY_PORT = "127.0.0.1:0"


@pytest.fixture(scope="module")
def process():
    """The address of one that has counted to 3."""
    registry = CollectorRegistry()
    Counter("work", "Work done.", ["stage"], registry=registry).labels("policy").inc(3)
    server, _ = start_http_server(0, "127.0.0.1", registry)
    server.socket.listen(128)  # It stands for many processes, which are all asked at once.
    yield f"127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


def shard(replay, learner="", **actors):
    return GetStatusResponse(
        metrics_address=replay,
        progress={"metrics_address": learner},
        actors=[
            {"id": name, "index": index, "metrics_address": address}
            for index, (name, address) in enumerate(actors.items())
        ],
    )


def work_at(address):
    with closing(HTTPConnection(address)) as connection:
        connection.request("GET", "/metrics")
        response = connection.getresponse()
        assert response.status == 200
        metrics = text_string_to_metric_families(response.read().decode())
    counters = [metric for metric in metrics if metric.name == "work"]
    assert len(counters) <= 1
    return [sample for counter in counters for sample in counter.samples]


def instances_at(address):
    return sorted(sample.labels["instance"] for sample in work_at(address))


@contextmanager
def offering(address, run, statuses):
    with closing(Scrape(address)) as scrape:
        scrape.start(run, statuses)
        yield scrape.address


def test_each_process_appears_once_under_its_own_labels(process):
    statuses, run = [shard(process, process, a=process), shard(process, process, b=process)], 'a "b'
    with offering(ANY_PORT, run, lambda: statuses) as address:
        samples = work_at(address)
    assert {(s.labels["run"], s.labels["stage"], s.value) for s in samples} == {(run, "policy", 3)}
    assert sorted((s.labels["service"], s.labels["instance"]) for s in samples) == [
        ("actor", "actor-0-0"),
        ("actor", "actor-1-0"),
        ("learner", "learner"),
        ("replay", "replay-0"),
        ("replay", "replay-1"),
    ]


def test_dead_frozen_and_starting_processes_are_left_out(process):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        frozen = f"127.0.0.1:{silent.getsockname()[1]}"
        status = shard(process, dead=free_address(), frozen=frozen, well=process)
        with offering(ANY_PORT, "run", lambda: [status]) as address:
            assert instances_at(address) == ["actor-0-2", "replay-0"]


def test_processes_are_followed_as_they_change_and_remembered_while_replay_is_down(process):
    answers = iter([None, [shard(process, a=process)], [shard("", b=process)], None])

    def statuses():
        if (answer := next(answers)) is None:
            raise RunError("No replay service answers.")
        return answer

    with offering(ANY_PORT, "run", statuses) as address:
        seen = [instances_at(address) for _ in range(4)]
    assert seen == [[], ["actor-0-0", "replay-0"], ["actor-0-0"], ["actor-0-0"]]


def test_large_fleet_adds_no_series(process):
    status = shard("", **{f"actor {number}": process for number in range(1000)})
    with offering(ANY_PORT, "run", lambda: [status]) as address:
        assert len(instances_at(address)) == 32


def test_port_is_refused_while_it_is_taken_and_free_after_the_run():
    with offering(ANY_PORT, "first", list) as address:
        work_at(address)
        refusal = f"Cannot serve metrics on {address}: .* in use. Choose another with --metrics"
        with pytest.raises(InputError, match=refusal), offering(address, "second", list):
            pass
    with offering(address, "second", list) as again:
        assert again == address
