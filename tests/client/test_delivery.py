"""Devices against a real replay service and learner: every step arrives, and only once."""

import functools
import logging
import threading

import numpy as np
import pytest

from benchmarks.proxy import Proxy
from repertory.cli.devices import device_advice, device_lines
from repertory.client import Simulator, Table
from repertory.client.spool import Session
from repertory.errors import RunError
from repertory.experience.rows import FIRST, is_step
from repertory.export import exploring
from repertory.v1.replay_pb2 import StopRunRequest
from tests.actor.outside.batchers import outside_plan
from tests.learner.test_stopping import Run, an_outside_actor, up_to
from tests.waiting import until

DQN = {"algo__name": "dqn", "algo__batch_size": 8, "algo__warmup_steps": 10**5, "algo__n_step": 3}


@functools.cache
def planned():
    plan = outside_plan(**DQN, collect__streams=2, collect__block_length=8)
    return plan, exploring.device_graph(plan, explores=True, records=True)


@pytest.fixture
def run(client, tmp_path, monkeypatch, onnx_exporter):
    plan, graph = planned()
    monkeypatch.setattr(exploring, "device_graph", lambda *_: graph)  # Each export takes a second.
    monkeypatch.setattr("repertory_actor.outside.uploads._PAUSE_SECONDS", 0.5)
    return Run(tmp_path, client, {}, plan=plan)


@pytest.fixture
def connect(tmp_path):
    return functools.partial(Simulator, local=True, spool=tmp_path / "spool", timeout=300)


def play(simulator, rewards):
    for reward in rewards:
        ways = [
            {"action_taken": 0},
            {"info": {"action_taken": 1, "is_intervention": False, "teleop_action": 0}},
            {"info": {"is_intervention": True, "teleop_action": 2}},
        ]
        simulator.step([reward, 0], reward, **ways[reward % 3])


def test_episode_goes_on_over_a_new_actor_and_a_new_learner(run, client, service_loop, connect):
    with run.learner(), an_outside_actor(client, service_loop) as address:
        relay = Proxy(address)
        simulator = connect(relay.address)
        simulator.start([0, 0])
        play(simulator, range(1, 30))
        until(run.stored)
    play(simulator, range(30, 45))
    with an_outside_actor(client, service_loop) as relay._target:
        with run.learner():
            until(lambda: len(run.stored()) > 30)
        play(simulator, range(45, 60))
        with run.learner():
            simulator.step([60, 0], 60, terminated=True, action_taken=0)
            simulator.close(300)
    assert run.stored() == up_to(60)
    assert run.counters.recent_returns == [sum(up_to(60))]
    columns = Table(client, run.folder.run_id).read()
    steps = is_step(columns["flags"])
    assert (columns["action"][steps] == columns["reward"][steps] % 3).all()
    assert (columns["observation"][steps][:, 0] == columns["reward"][steps] - 1).all()
    assert set(columns["reward"][steps & (columns["flags"] & FIRST != 0)]) == {1}


def test_steps_left_at_a_close_go_with_the_next_device(
    run, client, service_loop, connect, tmp_path, caplog
):
    with run.learner(), an_outside_actor(client, service_loop) as address:
        relay = Proxy(address)
        first = connect(relay.address)
        relay.cut()
        first.start([0, 0])
        play(first, up_to(20))
        first.close(timeout=0.1)
        assert "steps stay in" in caplog.text
        assert run.stored() == []
        connect(address).close(300)
        assert run.stored() == up_to(20)
    assert not list((tmp_path / "spool").rglob("*.steps"))


def test_full_spool_is_said_and_later_steps_arrive_as_another_episode(
    run, client, service_loop, connect, caplog
):
    with run.learner(), an_outside_actor(client, service_loop) as address:
        relay = Proxy(address)
        simulator = connect(relay.address, spool_bytes=2000, name="arm")
        relay.cut()
        simulator.start([0, 0])
        play(simulator, up_to(100))
        spooler = simulator._policy._spooler
        until(lambda: not spooler._waiting_bytes)
        (warning,) = [r.message for r in caplog.records if r.levelno == logging.WARNING]
        assert "is full, at 2,000 bytes" in warning
        relay.heal()
        until(lambda: not (simulator._policy._link.uploads[0].backlog or spooler.is_crowded))
        play(simulator, range(101, 105))
        simulator.step([0, 0], 105, terminated=True)
        until(lambda: not spooler._waiting_bytes)
        dropped = spooler.dropped_steps
        until(lambda: f"{dropped} dropped" in "".join(device_lines(client.status())))
        assert "spool_bytes" in device_advice(client.status())
        simulator.close(300)
    assert 0 < dropped < 100
    assert run.stored() == [*up_to(101 - dropped), 102, 103, 104, 105]
    assert run.counters.recent_returns == []


def test_device_goes_on_while_its_disk_stalls(run, client, service_loop, connect, monkeypatch):
    is_free, append = threading.Event(), Session.append
    monkeypatch.setattr(Session, "append", lambda *given: is_free.wait() and append(*given))
    with run.learner(), an_outside_actor(client, service_loop) as address:
        simulator = connect(address)
        simulator.start([0, 0])
        play(simulator, up_to(20))
        is_free.set()
        simulator.close(300)
    assert run.stored() == up_to(20)


def test_devices_come_and_go_and_learn_of_the_end(run, client, service_loop, connect, monkeypatch):
    monkeypatch.setattr("repertory_replay.status.STALL_SECONDS", 0)
    monkeypatch.setattr("repertory_actor.outside.roster._PRESENT_SECONDS", 2)
    monkeypatch.setattr("repertory_actor.outside.roster._SEE_OFF_SECONDS", 300)
    monkeypatch.setattr("repertory_actor.outside.training._LAST_CALL_SECONDS", 0)
    with an_outside_actor(client, service_loop) as address, run.learner():
        relay = Proxy(address)
        devices = [connect(address, name="left"), connect(relay.address, name="right")]
        for number, device in enumerate(devices):
            device.start([0, 0])
            play(device, range(1 + number, 41, 2))
        until(lambda: len(device_lines(client.status())) == 2)
        assert sorted(line.partition(":")[0] for line in device_lines(client.status())) == [
            "left",
            "right",
        ]
        devices[0].close(300)
        until(lambda: not devices[1]._policy._link.uploads[0].backlog)
        until(lambda: device_lines(client.status())[0].startswith("left: closed "))
        until(lambda: not client.status().stall)  # Though nothing steps.

        relay.cut()
        until(lambda: "none is in touch" in client.status().stall)
        assert devices[1].silent_seconds > 1
        client.stub.StopRun(StopRunRequest())
        until(lambda: client.status().outcome)
        relay.hang_up()  # With the answers to the calls that were open.
        relay.heal()
        until(lambda: devices[1].is_over)
        assert devices[1].step([0, 0], 0) is None
        assert devices[1].start([0, 0]) is None
        devices[1].close()
    assert run.stored() == up_to(40)


def test_device_gives_no_step_to_another_run(run, client, service_loop, connect):
    with run.learner(), an_outside_actor(client, service_loop) as at, connect(at) as simulator:
        simulator._policy._link.run_id = "earlier"
        with pytest.raises(RunError, match="now serves another"):
            until(lambda: simulator.start(np.zeros(2)) is None)
