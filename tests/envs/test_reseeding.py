"""No two episodes are the same for want of a seed."""

import numpy as np
import pytest

from repertory.envs.check.repeats import repeats_episodes
from repertory.experience.rows import FIRST
from tests.builders import copies_for, copies_of, plan_for, quirky_toy

STATEFUL = "tests.envs.stateful_toys"


def rewards_of(copies, steps, action=0):
    copies.reset([5])
    space = copies.spaces.action
    rewards, actions = [], np.full((1, *space.shape), action, space.dtype)
    for _ in range(steps):
        copies.step(actions)
        rewards += [] if copies.flags[0] & FIRST else [copies.reward[0]]
    return rewards


@pytest.mark.parametrize("form", ["Weather", "batch_of", "Couple"])
def test_simulator_that_keeps_its_last_seed_never_repeats_an_episode(form):
    plan = plan_for(quirky_toy(form), {} if form == "Weather" else {"name": "Weather"})
    first, again = (rewards_of(copies_for(plan, 1), 20) for _ in range(2))
    assert len(set(first)) == 15
    assert first == again


@pytest.mark.parametrize("name", [quirky_toy("Diary"), f"{STATEFUL}:Lottery"])
def test_environment_whose_generator_goes_on_is_seeded_once(name):
    rewards_of(copies := copies_for(plan_for(name), 1), 12)
    assert copies.first_env.unwrapped.seeds == [5, None, None, None]


def test_environment_that_draws_at_reset_is_cleared_without_a_step():
    copies = copies_of(f"{STATEFUL}:Dealer")
    assert not repeats_episodes(copies)
    assert copies.first_env.unwrapped.actions == []


@pytest.mark.parametrize("form", ["Almanac", "almanac_batch", "almanac_game"])
def test_environment_that_a_seed_sends_back_to_its_start_goes_through_its_data(form):
    rewards = rewards_of(copies_for(plan_for(f"{STATEFUL}:{form}"), 1), 24)
    assert rewards[2::3] == [0, 1, 2, 3, 0, 1]


def test_curriculum_does_not_hide_that_a_simulator_keeps_its_seed():
    plan = plan_for(quirky_toy("Weather"), curriculum=[{"set": {"length": 2}}])
    copies = copies_for(plan, 1)
    copies.assign('{"length": 2}')
    assert len(set(rewards_of(copies, 12))) == 8


def test_fault_during_the_trial_does_not_hide_it_either():
    copies = copies_of(quirky_toy("Weather"))
    copies.first_env.unwrapped.pay = lambda action: 1 / 0
    assert repeats_episodes(copies)


def test_training_copy_takes_only_the_steps_that_it_is_given():
    plan = plan_for(f"{STATEFUL}:Logbook")
    assert plan.config.env.seed_every_reset
    rewards = rewards_of(copies := copies_for(plan, 1), 12, action=1)
    assert copies.first_env.unwrapped.actions == [1] * len(rewards)


def test_single_instance_is_never_replayed():
    copies = copies_of(f"{STATEFUL}:Logbook", env__single_instance=True)
    assert not repeats_episodes(copies)
    assert copies.first_env.unwrapped.actions == []


@pytest.mark.parametrize(("name", "is_set"), [("Weather", False), ("Diary", True)])
def test_key_that_the_user_has_set_stands(name, is_set):
    plan = plan_for(quirky_toy(name), env__seed_every_reset=is_set)
    assert plan.config.env.seed_every_reset is is_set
