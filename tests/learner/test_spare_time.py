"""A learner that would idle makes more updates, within its allowance and on free cores."""

from contextlib import ExitStack, closing

import pytest
import torch

from repertory.client import Simulator
from repertory.extend import Clock
from repertory.transport.rpc import Client
from repertory.v1.replay_pb2 import GetWeightsRequest
from repertory_actor.loop import Actor
from repertory_actor.replay_client import ReplayClient
from repertory_learner import metrics
from repertory_learner.loop import Learner
from repertory_learner.spare_time import SpareTime
from repertory_learner.training import Training
from tests.actor.outside.batchers import outside_plan
from tests.builders import CPU, a_batch, plan_for, slow_toy
from tests.learner.test_loop import new_folder, running
from tests.learner.test_owed_updates import note_clocks
from tests.learner.test_stopping import an_outside_actor, play
from tests.waiting import until

SMALL = {"network__hidden": [8], "evaluation__episodes": 0, "collect__block_length": 8}
DQN = {"algo__name": "dqn", "algo__batch_size": 8, "algo__warmup_steps": 16, **SMALL}
DQN |= {"algo__updates_per_fetch": 4, "algo__updates_per_step": 0.25, "algo__n_step": 1}


def spent(spare_time):
    count = 0
    while spare_time.allows_update():
        with spare_time.updating():
            count += 1
    return count


def spare_time_for(ceiling, free_cores=lambda: 1):
    """A round is 4 x 8 steps, which earn two fetches."""
    keys = DQN | {"collect__streams": 4, "algo__max_updates_per_step": ceiling}
    return SpareTime(plan_for("CartPole-v1", **keys), free_cores)


@pytest.mark.parametrize(("ceiling", "expected"), [(1, 60), (0.3, 4), (0.25, 0)])
def test_lumps_of_steps_allow_updates_up_to_the_ceiling(ceiling, expected):
    spare_time, count = spare_time_for(ceiling), 0
    for _ in range(10):
        spare_time.earn()
        spare_time.earn()
        count += spent(spare_time)
    assert count == expected


def test_busy_spell_banks_only_the_allowance_of_two_rounds():
    cores = [0]
    spare_time = spare_time_for(1, lambda: cores[0])
    for _ in range(1000):
        spare_time.earn()
    assert spent(spare_time) == 0
    cores[0] = 1
    assert spent(spare_time) == 1 + 2 * 2 * 3


def test_spare_update_has_only_as_many_threads_as_cores_are_free():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        with spare_time_for(1, lambda: 2).updating():
            assert torch.get_num_threads() == 2
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)


def test_spare_updates_hurry_no_schedule():
    keys = {"algo__schedule": "multiplicative", "algo__decay": 0.5, "algo__learning_rate": 1e-3}
    plan = plan_for("Pendulum-v1", algo__name="td3", algo__policy_warmup_updates=4, **keys, **SMALL)
    trainer = Training(plan, CPU).trainer
    trainer.update(a_batch(plan), Clock(0, 16, 0, spare_gradient_steps=14))
    assert float(trainer.policy_rate()) == pytest.approx(1e-3 * 0.5**2 * (2 / 4) ** 2)


def test_simulator_that_pauses_gets_the_ceiling_and_no_more(client, service_loop, tmp_path):
    keys = DQN | {"collect__streams": 1, "algo__max_updates_per_step": 1, "steps": 10**6}
    plan, folder = outside_plan(**keys), new_folder(tmp_path)
    training = Training(plan, CPU)
    counters, updating = training.counters, metrics.UPDATE_TIME._value.get
    cores = [0]
    learner = Learner(training, folder, [client], spare_time=SpareTime(plan, lambda: cores[0]))
    with (
        an_outside_actor(client, service_loop) as address,
        running(learner.run),
        closing(Simulator(address)) as simulator,
    ):
        play(simulator, range(36))  # Four blocks: the warm-up, and the 16 steps of one fetch.
        until(lambda: counters.updates == 4)
        seconds, cores[0] = updating(), 1
        until(lambda: client.status().progress.spare_updates == 12)
        assert client.status().progress.updates_per_step == 1
        assert updating() == seconds, "Spare updates count as waiting."
        until(lambda: client.stub.GetWeights(GetWeightsRequest()).weights.version == 4)
    assert (folder.summary["updates"], folder.summary["spare_updates"]) == (16, 12)


def test_shards_stay_in_step_and_the_budget_ends_with_the_updates_that_are_due(
    start_service, tmp_path, monkeypatch
):
    keys = DQN | {"collect__streams": 2, "collect__workers": False, "steps": 10**6}
    keys |= {"replay__shards": 2, "replay__prioritized": True, "algo__max_updates_per_step": 1}
    plan = plan_for(slow_toy("Waiting"), {"seconds": 0.005}, **keys)
    training, folder, clocks = Training(plan, CPU), new_folder(tmp_path), []
    note_clocks(monkeypatch, lambda clock: clocks.append((clock, training.counters.env_steps)))
    with ExitStack() as stack:
        addresses = [stack.enter_context(start_service()) for _ in range(2)]
        clients = [stack.enter_context(closing(Client(address))) for address in addresses]
        links = [stack.enter_context(closing(ReplayClient(each, "a", ""))) for each in clients]
        stack.enter_context(running(Actor(*links).run))
        learner = Learner(training, folder, clients, spare_time=SpareTime(plan, lambda: 1))
        thread = stack.enter_context(running(learner.run))
        until(lambda: training.counters.spare_updates)
        vars(plan.config)["steps"] = budget = training.counters.env_steps + 96
        thread.join()
    spare = folder.summary["spare_updates"]
    due = folder.summary["updates"] - spare
    assert due == pytest.approx((budget - 16) / 4, abs=8)
    assert 0 < spare <= 3 * due
    assert all(steps < budget for clock, steps in clocks if clock.is_spare)
