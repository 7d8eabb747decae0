"""Infers the spaces of a log that declares none."""

from dataclasses import replace

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

from repertory.errors import InputError
from repertory.experience.rows import Array
from repertory.logs.episodes import Episode, require_numbers
from repertory.spaces.agent import MASK, Spaces
from repertory.spaces.leaves import Space

_MOST_DISCRETE_VALUES = 64


def inferred_spaces(episodes: list[Episode]) -> Spaces:
    if not episodes:
        raise InputError("There is no episode with a step.")
    columns = {
        name: np.concatenate([(e.observations | e.actions)[name] for e in episodes])
        for name in episodes[0].observations | episodes[0].actions
    }
    masks = columns.pop(MASK, None)
    mask_size = None if masks is None else masks[0].size
    spaces = {}
    for name, values in columns.items():
        require_numbers(name, values)
        if name in episodes[0].actions:
            spaces[name] = _action_space(name, values, mask_size)
        else:
            spaces[name] = _observation_space(values)
    inferred = Spaces.of(_nested("observation", spaces), _nested("action", spaces))
    return replace(inferred, is_inferred=True)


def _observation_space(values: Array) -> Space:
    """Returns a Box that holds `values`, [rows, ...], exactly."""
    shape = values.shape[1:] or (1,)
    if values.dtype == np.uint8:
        return Box(0, 255, shape, np.uint8)
    is_exact = np.array_equal(values.astype(np.float32), values)
    return Box(-np.inf, np.inf, shape, np.float32 if is_exact else np.float64)


def _action_space(name: str, values: Array, mask_size: int | None) -> Space:
    """Returns a Box of the logged range, or else a discrete space. `values` is [steps, ...]."""
    values = values.astype(float).reshape(len(values), *(values.shape[1:] or (1,)))
    low, high = values.min(0), values.max(0)
    is_whole = (values % 1 == 0).all(0)
    if (~is_whole | (low == high)).all() and not is_whole.all():
        return Box(low.astype(np.float32), high.astype(np.float32))
    if mask_size and low.size == 1 and is_whole.all():
        return Discrete(mask_size)
    counts = high - low + 1
    taken = [len(np.unique(column)) for column in values.reshape(len(values), -1).T]
    has_gaps = (counts.ravel() != taken).any()
    if not is_whole.all() or has_gaps or counts.max() > _MOST_DISCRETE_VALUES:
        raise InputError(
            f"{name} has whole numbers, which may be discrete or continuous. Name an environment "
            "with --env, or declare the spaces under logged_spaces."
        )
    if low.size == 1:
        return Discrete(int(counts.item()), start=int(low.item()))
    return MultiDiscrete(counts.astype(np.int64), start=low.astype(np.int64))


def _nested(root: str, spaces: dict[str, Space]) -> Space:
    """Builds the Dict under `root` from its leaves' spaces, which are given by name."""
    if root in spaces:
        return spaces[root]
    inside = (name.removeprefix(f"{root}/") for name in spaces if name.startswith(f"{root}/"))
    keys = {name.partition("/")[0] for name in inside}
    return Dict({key: _nested(f"{root}/{key}", spaces) for key in keys})
