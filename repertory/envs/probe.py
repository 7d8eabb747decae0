"""Tries an environment with a few random steps."""

import dataclasses
import time

import numpy as np
from gymnasium.spaces import Box

from repertory.envs.copies import Copies
from repertory.envs.random_actions import random_actions
from repertory.errors import InputError
from repertory.spaces.agent import MASK, Spaces
from repertory.spaces.game import FLAGS, TeamSpaces

_STEPS = 64
_SECONDS = 2.0


def probe(copies: Copies) -> list[str]:
    """Returns the faults that the environment got over, and raises if it does not get over them."""
    rng = np.random.default_rng(0)
    deadline = time.monotonic() + _SECONDS
    copies.reset(range(len(copies)))
    _check_categories(copies)
    for _ in range(_STEPS):
        actions = random_actions(found_spaces(copies), copies.observations, rng)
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
    observers = [("", spaces, shown)]
    if isinstance(spaces, TeamSpaces):
        observers = [
            (f"{spaces.names[i]}: ", spaces.members[i], spaces.of_agent(i, shown))
            for i in np.flatnonzero(shown[FLAGS][0]).tolist()
        ]
    for who, own, seen in observers:
        for leaf in own.leaves:
            value = seen[leaf.name][0]
            if not isinstance(leaf.space, Box) and not leaf.space.contains(value):
                raise InputError(
                    f"{who}{leaf.name} is {value}, which is outside its space, {leaf.space}. "
                    "Correct observation_space."
                )
