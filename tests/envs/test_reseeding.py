"""No two episodes are the same for want of a seed."""

import numpy as np
import pytest

from repertory.envs.make.reseeding import prevent_repeats
from repertory.experience.rows import FIRST
from tests.builders import copies_of, quirky_toy
from tests.envs.stateful_toys import Almanac
from tests.quirky_toys import Weather


def rewards_of(copies, steps):
    copies.reset([5])
    rewards, actions = [], np.zeros((1, *copies.spaces.action.shape), copies.spaces.action.dtype)
    for _ in range(steps):
        copies.step(actions)
        rewards += [] if copies.flags[0] & FIRST else [copies.reward[0]]
    return rewards


@pytest.mark.parametrize("form", ["Weather", "batch_of", "Couple"])
def test_simulator_that_keeps_its_last_seed_never_repeats_an_episode(form):
    kwargs = {} if form == "Weather" else {"name": "Weather"}
    first, again = (rewards_of(copies_of(quirky_toy(form), kwargs), 20) for _ in range(2))
    assert len(set(first)) == 15
    assert first == again


def test_environment_whose_generator_goes_on_is_seeded_once():
    rewards_of(copies := copies_of(quirky_toy("Diary")), 12)
    assert copies._envs[0].unwrapped.seeds == [5, None, None, None]


@pytest.mark.parametrize("form", ["Almanac", "almanac_batch", "almanac_game"])
def test_environment_that_a_seed_sends_back_to_its_start_goes_through_its_data(form):
    rewards = rewards_of(copies_of(f"tests.envs.stateful_toys:{form}"), 24)
    assert rewards[2::3] == [0, 1, 2, 3, 0, 1]


def returns_of(env, seeds, actions):
    for seed, action in zip(seeds, actions, strict=True):
        env.reset(seed=seed)
        yield sum(env.step(action)[1] for _ in range(env.length))


def test_other_actions_and_several_seeds_do_not_mislead():
    prevent_repeats(almanac := Almanac())
    prevent_repeats(weather := Weather())
    seeds, actions = [1, 2, None, None], [0, 10, 20, 30]
    assert list(returns_of(almanac, seeds, actions)) == [0, 30, 61, 92]
    assert len(set(returns_of(weather, seeds, actions))) == 4


def test_curriculum_does_not_hide_that_a_simulator_keeps_its_seed():
    prevent_repeats(weather := Weather())
    list(returns_of(weather, [1], [0]))
    weather.length = 2
    assert len(set(returns_of(weather, [None] * 3, [0] * 3))) == 3


def test_step_that_a_camera_has_replaced_sees_every_step_but_the_trials():
    prevent_repeats(weather := Weather())
    step, seen = weather.step, []
    weather.step = lambda action: seen.append(action) or step(action)
    list(returns_of(weather, [1, None], [0, 1]))
    assert seen == [0, 0, 0, 1, 1, 1]
