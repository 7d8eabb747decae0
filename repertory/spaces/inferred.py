"""Tells which environments a policy can play whose spaces were inferred from a log."""

from collections.abc import Sequence

import numpy as np
from gymnasium import spaces as gym

from repertory.experience.rows import Array
from repertory.spaces.actions import choices, first_choices
from repertory.spaces.leaves import Leaf, Space


def are_alike(offered: Sequence[Leaf], inferred: Sequence[Leaf]) -> bool:
    """Whether two lists of leaves have the same names and shapes."""
    return [(x.name, x.field.shape) for x in offered] == [(x.name, x.field.shape) for x in inferred]


def covers(offered: Sequence[Leaf], inferred: Sequence[Leaf]) -> bool:
    """Whether an environment takes every action of the `inferred` leaves."""
    pairs = ((a.space, b.space) for a, b in zip(offered, inferred, strict=True))
    return are_alike(offered, inferred) and all(_contains(*pair) for pair in pairs)


def _contains(outer: Space, inner: Space) -> bool:
    if isinstance(outer, gym.Box) != isinstance(inner, gym.Box):
        return False
    (outer_low, outer_high), (low, high) = _range(outer), _range(inner)
    return bool(((outer_low <= low) & (high <= outer_high)).all())


def _range(space: Space) -> tuple[Array, Array]:
    if isinstance(space, gym.Box):
        return space.low.astype(np.float32), space.high.astype(np.float32)
    return first_choices(space), first_choices(space) + choices(space) - 1
