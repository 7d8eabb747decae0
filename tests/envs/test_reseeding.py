"""No two episodes are the same for want of a seed."""

import numpy as np
import pytest

from repertory.experience.rows import FIRST
from tests.builders import copies_of, quirky_toy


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
