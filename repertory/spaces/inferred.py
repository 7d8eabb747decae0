"""Spaces for logs that declare none, and the environments that such a policy can play."""

from collections.abc import Sequence

import numpy as np
from gymnasium import spaces as gym

from repertory.errors import InputError
from repertory.experience.rows import Array
from repertory.spaces.actions import choices, first_choices
from repertory.spaces.leaves import Leaf, Space

_MOST_CHOICES = 64
_DECLARE = "Name an environment with --env, or declare the spaces under logged_spaces."


def observed_space(values: Array) -> Space:
    """It holds `values`, [rows, ...], exactly."""
    shape = values.shape[1:] or (1,)
    if values.dtype == np.uint8:
        return gym.Box(0, 255, shape, np.uint8)
    is_exact = np.array_equal(values.astype(np.float32), values)
    return gym.Box(-np.inf, np.inf, shape, np.float32 if is_exact else np.float64)


def action_space(name: str, values: Array, mask_size: int | None) -> Space:
    """Amounts within the logged range, or else choices. `values` is [steps, ...]."""
    values = values.astype(float).reshape(len(values), *(values.shape[1:] or (1,)))
    low, high = values.min(0), values.max(0)
    is_whole = (values % 1 == 0).all(0)
    if (~is_whole | (low == high)).all() and not is_whole.all():
        return gym.Box(low.astype(np.float32), high.astype(np.float32))
    if mask_size and low.size == 1 and is_whole.all():
        return gym.Discrete(mask_size)
    counts = high - low + 1
    taken = [len(np.unique(column)) for column in values.reshape(len(values), -1).T]
    if not is_whole.all() or (counts.ravel() != taken).any() or counts.max() > _MOST_CHOICES:
        raise InputError(f"{name} has whole numbers, which may be choices or amounts. {_DECLARE}")
    if low.size == 1:
        return gym.Discrete(int(counts.item()), start=int(low.item()))
    return gym.MultiDiscrete(counts.astype(np.int64), start=low.astype(np.int64))


def are_alike(offered: Sequence[Leaf], inferred: Sequence[Leaf]) -> bool:
    """Whether they have the same names and shapes."""
    theirs, ours = ([(x.name, x.field.shape) for x in leaves] for leaves in (offered, inferred))
    return theirs == ours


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
