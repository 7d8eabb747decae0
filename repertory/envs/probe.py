"""Tries an environment with a few random steps."""

import dataclasses
import time

import numpy as np
from gymnasium.spaces import Box

from repertory.envs.copies import Copies
from repertory.errors import InputError
from repertory.rows import Array
from repertory.spaces import MASK, Spaces, center_and_radius, choices

_STEPS = 64
_SECONDS = 2.0


def probe(copies: Copies) -> list[str]:
    """Returns the faults that the environment got over, and raises if it does not get over them."""
    rng = np.random.default_rng(0)
    deadline = time.monotonic() + _SECONDS
    copies.reset(range(len(copies)))
    _check_categories(copies)
    for _ in range(_STEPS):
        copies.step(copies.spaces.for_env(_random_actions(copies, rng)))
        _check_categories(copies)
        if time.monotonic() > deadline and not copies.faults.streaks:
            break
    return copies.faults.drain()


def found_spaces(copies: Copies) -> Spaces:
    """The spaces, with a mask if `info` has had one so far."""
    if copies.infos.has_masks:
        return dataclasses.replace(copies.spaces, mask=MASK)
    return copies.spaces


def _random_actions(copies: Copies, rng: np.random.Generator) -> Array:
    spaces = found_spaces(copies)
    shape = (len(copies), *spaces.action_field.shape)
    if isinstance(spaces.action, Box):
        center, radius = center_and_radius(spaces.action)
        return (center + radius * rng.uniform(-1, 1, shape)).astype(np.float32)
    draws = rng.random((len(copies), spaces.mask_size))
    if spaces.mask:
        shown, sizes = copies.observations, spaces.mask_fields.items()
        draws += np.hstack([shown[name].reshape(len(copies), -1)[:, -n:] for name, n in sizes]) != 0
    elements = np.split(draws, np.cumsum(choices(spaces.action))[:-1], axis=1)
    return np.stack([element.argmax(1) for element in elements], axis=1).reshape(shape)


def _check_categories(copies: Copies) -> None:
    """A Box's bounds are not used, but a category outside its space could not be encoded."""
    for leaf in copies.spaces.leaves:
        value = copies.observations[leaf.name][0]
        if not isinstance(leaf.space, Box) and not leaf.space.contains(value):
            raise InputError(
                f"{leaf.name} is {value}, which is outside its space, {leaf.space}. "
                "Correct observation_space."
            )
