"""Simulators that wait, each copy in a worker."""

import json

import pytest

import repertory as api
from tests.builders import slow_toy
from tests.end_to_end.commands import PPO, TD3, flags, repertory, status_when, summary
from tests.ports import free_address
from tests.waiting import has_ended, until

WAITING = slow_toy("Waiting")
DQN = {**TD3, "algo.name": "dqn", "algo.updates_per_step": 0.1}


def made(log):
    """The id of each copy's latest process, by its index."""
    return dict(map(int, line.split()) for line in log.read_text().splitlines()[1:])


@pytest.mark.parametrize("keys", [PPO, DQN], ids=["queue", "buffer"])
def test_run_learns_while_a_copy_hangs_and_leaves_no_worker(out, tmp_path, keys):
    (gate := tmp_path / "gate").touch()
    kwargs = {"stuck": 2, "gate": str(gate), "log": str(log := tmp_path / "log")}
    keys = {**keys, "env": {"kwargs": kwargs, "timeout": 600}, "target_return": 5}
    repertory("train", *flags(WAITING, keys | {"evaluation.every": 500}), "--out", out)
    assert summary(out)["reason"] == "target_return"
    assert len(set(made(log).values())) == len(made(log)) > 4  # Evaluation has workers too.
    until(lambda: all(map(has_ended, made(log).values())))


def test_run_goes_on_without_an_actor_whose_only_copy_always_fails(out, start):
    keys = {**PPO, "collect.streams": 2, "steps": 10**9}
    run = start("repertory", "train", *flags(slow_toy("Broken"), keys), "--actors", 2, "--out", out)
    before = status_when(out, lambda s: s.faults and [len(a.slots) for a in s.actors] == [1, 1])
    status_when(out, lambda status: status.progress.env_steps > before.progress.env_steps + 2500)
    run.process.terminate()
    assert "the licence has run out" in run.finish(130)


def test_slow_half_of_a_task_is_learned(out):
    keys = {"algo.gamma": 0, "algo.learning_rate": 0.003, "algo.entropy_weight": 0.1}
    keys |= {"collect": {"streams": 8, "block_length": 32}, "steps": 12_000}
    keys |= {"algo.passes": 4, "evaluation.episodes": 0}
    repertory("train", *flags(slow_toy("Halves"), keys), "--out", out)
    policy = api.load(out, checkpoint="latest")
    actions = [policy.act(seen) for seen in ([-1, 0], [1, 0], [0, -1], [0, 1])]
    assert actions == [0, 1, 1, 0]


def test_run_begun_with_few_copies_goes_on_with_many_and_keeps_its_buffer(out, tmp_path, start):
    keys = {**DQN, "env.kwargs.log": str(log := tmp_path / "log"), "evaluation.episodes": 0}
    repertory("train", *flags(WAITING, keys), "--steps", 2000, "--out", out)
    assert len(made(log)) == 4
    run = start("repertory", "resume", out, "--steps", 10**9, "--set", "collect.streams=24")
    table = status_when(out, lambda status: status.progress.env_steps > 3000).tables[0]
    assert table.rows >= 2000 + table.inserted_blocks * 32
    assert len(made(log)) == 24
    run.process.terminate()
    run.finish(130)


def test_idle_learner_makes_more_updates_until_their_number_is_set(out, start):
    keys = PPO | {"algo.name": "dqn", "algo.warmup_steps": 4, "algo.updates_per_fetch": 1}
    keys |= {"collect": {"streams": 1, "block_length": 4}, "env.kwargs.seconds": 0.1}
    keys |= {"evaluation.episodes": 0, "compile": False}
    run = start("repertory", "train", *flags(WAITING, keys), "--out", out)
    status_when(out, lambda status: status.progress.spare_updates)
    run.process.terminate()
    assert "With time to spare, it made" in run.finish(130)
    before = summary(out)
    assert 0 < before["spare_updates"] <= 3 * (before["updates"] - before["spare_updates"])
    more = ["--steps", before["env_steps"] + 16, "--set=algo.updates_per_step=0.25"]
    repertory("resume", out, *more)
    assert summary(out)["updates"] > before["updates"]
    assert summary(out)["spare_updates"] == before["spare_updates"]


def test_each_of_four_actors_helps_whenever_it_joins(out, start, redis_url):
    address, keys = free_address(), {**PPO, "collect.streams": 8, "steps": 10**9}
    start("repertory-replay", "--redis", redis_url, "--listen", address)
    start("repertory-learner", *flags(WAITING, keys), "--replay", address, "--out", out)
    actors = [start("repertory-actor", "--replay", address)]
    status_when(address, lambda status: status.progress.updates)
    actors += [start("repertory-actor", "--replay", address) for _ in range(3)]
    status_when(address, lambda status: [len(a.slots) for a in status.actors] == [2] * 4)
    for actor in actors[:3]:
        actor.process.kill()
    before = status_when(address, lambda status: [len(a.slots) for a in status.actors] == [8])
    status_when(address, lambda status: status.progress.updates > before.progress.updates + 50)


def test_lockstep_shares_its_slots_among_all_actors_and_workers_change_nothing(tmp_path):
    keys = {**PPO, "steps": 600, "evaluation.episodes": 0, "collect.slots": 4, "lockstep": True}
    logs = {name: tmp_path / f"{name}.log" for name in ("actors", "workers")}
    for name, more in {
        "actors": ["--actors", 4],
        "workers": ["--set=collect.workers=true"],
    }.items():
        logged = flags("Logged", keys | {"env.kwargs.log": str(logs[name])})
        repertory("train", *logged, *more, "--out", name)
    assert len(set(made(logs["actors"]).values())) == 4
    first, second = ((tmp_path / name / "episodes.jsonl").read_text() for name in logs)
    returns = [
        [json.loads(line)["return"] for line in text.splitlines()] for text in (first, second)
    ]
    assert returns[0] == returns[1]


def test_steps_are_counted_before_the_first_batch_is_full(out, start):
    keys = {**PPO, "collect.block_length": 50_000}
    run = start("repertory", "train", *flags(WAITING, keys), "--out", out)
    status = status_when(out, lambda status: status.steps_taken_per_second)
    assert (status.steps_taken > 0, status.progress.env_steps, status.stall) == (True, 0, "")
    run.process.terminate()
    run.finish(130)


def test_evolution_plays_in_workers(out, tmp_path):
    keys = {"algo.name": "es", "algo.population": 8, "network.hidden": [4], "generations": 2}
    keys |= {"collect.streams": 8, "env.kwargs.log": str(log := tmp_path / "log")}
    repertory("train", *flags(WAITING, keys), "--actors", 1, "--out", out)
    assert len(set(made(log).values())) == len(made(log)) > 1
    assert summary(out)["updates"] == 2
