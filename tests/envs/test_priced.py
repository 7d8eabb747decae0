"""`env.failure_reward`"""

from contextlib import closing

import numpy as np
import pytest

from repertory.envs.make.factory import EnvFactory
from repertory.envs.step.failure_reward import with_failure_reward
from repertory.envs.step.workers import WorkerCopies, WorkerPool
from repertory.experience.rows import FIRST, IDLE, TERMINATED
from repertory.spaces.game import EARNED, FLAGS, RETURNS
from repertory.system.poller import Poller
from repertory.system.watchdog import Heartbeat
from tests.algorithms.settings import SETTINGS
from tests.builders import acting_of, copies_for, draft_for, fit, plan_for, quirky_toy

PRICE = -7
OVERDRIVE = quirky_toy("Overdrive")


def rows_of(copies, actions, steps):
    """For each copy, the flags, reward and observation of every row in which it has moved."""
    rows = [[] for _ in actions]
    copies.reset(range(len(copies)))
    for _ in range(steps):
        copies.receive()
        for copy in np.flatnonzero(copies.flags & IDLE == 0):
            shown = copies.observations["observation"][copy, 0]
            rows[copy].append((copies.flags[copy], copies.reward[copy], shown))
        copies.step(np.array(actions))
    return rows


START = [(FIRST, 0, 0), (0, 0, 1), (0, 0, 2)]
FAILED, FINISHED = [*START, (TERMINATED, PRICE, 2)], [*START, (TERMINATED, 1, 3)]


@pytest.mark.parametrize("fault", ["nan", "raise"])
def test_failed_step_terminates_with_the_price_however_often_it_happens(fault):
    plan = plan_for(OVERDRIVE, {"fault": fault, "chance": 1}, env__failure_reward=PRICE)
    failing, sound = rows_of(with_failure_reward(copies_for(plan, 2), plan.spaces), [1, 0], 48)
    assert failing == FAILED * 12
    assert sound[:32] == FINISHED * 8


def test_worker_that_crashes_is_priced():
    spaces = plan_for(OVERDRIVE, {"chance": 0}).spaces
    kwargs = {"fault": "segfault", "chance": 1}
    factory = EnvFactory(draft_for(OVERDRIVE, kwargs, env__failure_reward=PRICE).config.env)
    with (
        closing(Poller()) as poller,
        closing(WorkerPool(factory, spaces, poller, Heartbeat())) as pool,
    ):
        copies = with_failure_reward(WorkerCopies(pool, 0, 1, waits=True), spaces)
        assert rows_of(copies, [1], 8) == [FAILED * 2]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_in_a_vector_environment_only_the_copy_with_the_nan_is_priced(mode):
    kwargs = {"name": "Overdrive", "mode": mode, "chance": 1}
    plan = plan_for(quirky_toy("batch_of"), kwargs, env__failure_reward=PRICE)
    sound, failing = rows_of(with_failure_reward(copies_for(plan, 2), plan.spaces), [0, 1], 8)
    assert failing == FAILED * 2
    assert sound == [*START, *START, START[0]]


def test_each_agent_of_a_game_is_terminated_and_paid():
    kwargs = {"name": "Overdrive", "chance": 1}
    plan = plan_for(quirky_toy("Couple"), kwargs, env__failure_reward=PRICE)
    copies = with_failure_reward(copies_for(plan, 1), plan.spaces)
    copies.reset([0])
    for _ in range(3):
        copies.receive()
        copies.step(np.float32([[1, 0]]))
    copies.receive()
    assert (copies.flags[0], copies.reward[0]) == (TERMINATED, PRICE)
    assert copies.observations[FLAGS][0].tolist() == [TERMINATED] * 2
    assert copies.observations[EARNED][0].tolist() == [PRICE] * 2
    assert copies.observations[RETURNS][0].tolist() == [PRICE] * 2


def test_copies_that_evaluate_show_a_failure_as_a_new_start():
    plan = plan_for(OVERDRIVE, {"chance": 1}, env__failure_reward=PRICE)
    assert rows_of(copies_for(plan, 1), [1], 6) == [START * 2]


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_policy_learns_to_avoid_a_failure_that_has_a_price(algo):
    training = fit(plan_for(OVERDRIVE, env__failure_reward=0, **SETTINGS[algo]), 12)
    act = acting_of(training).player()
    assert act({"observation": np.float32([[2]])}, np.uint8([0])) == [0]
