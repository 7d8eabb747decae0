"""Tries an environment with a few random steps."""

import dataclasses
import time

import numpy as np
from gymnasium.spaces import Box

from repertory.envs.copies import Copies
from repertory.errors import InputError
from repertory.spaces.agent import MASK, Spaces

_STEPS = 64
_SECONDS = 2.0


def probe(copies: Copies) -> list[str]:
    """Returns the faults that the environment got over, and raises if it does not get over them."""
    rng = np.random.default_rng(0)
    deadline = time.monotonic() + _SECONDS
    copies.reset(range(len(copies)))
    _check_categories(copies)
    for _ in range(_STEPS):
        actions = found_spaces(copies).random_actions(copies.observations, rng)
        copies.step(copies.spaces.for_env(actions))
        _check_categories(copies)
        if time.monotonic() > deadline and not copies.faults.streaks:
            break
    return copies.faults.drain()


def found_spaces(copies: Copies) -> Spaces:
    """The spaces, with a mask if `info` has had one so far."""
    if copies.infos.has_masks:
        return dataclasses.replace(copies.spaces, mask=MASK)
    return copies.spaces


def _check_categories(copies: Copies) -> None:
    """A Box's bounds are not used, but a category outside its space could not be encoded."""
    spaces, shown = copies.spaces, copies.observations
    for agent in spaces.present(shown):
        name, seen = spaces.names[agent], spaces.of_agent(agent, shown)
        for leaf in spaces.members[agent].leaves:
            value = seen[leaf.name][0]
            if not isinstance(leaf.space, Box) and not leaf.space.contains(value):
                raise InputError(
                    f"{name and name + ': '}{leaf.name} is {value}, which is outside its space, "
                    f"{leaf.space}. Correct observation_space."
                )
