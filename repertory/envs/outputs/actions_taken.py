"""Reads from `info` that another action was taken: an operator's, or a safety filter's."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from repertory.errors import BadValue, Refusal
from repertory.experience.rows import Array
from repertory.spaces.actions import center_and_radius
from repertory.spaces.agent import Spaces
from repertory.spaces.given_actions import BadAction, checked_action
from repertory.system.info_keys import ACTION_KEYS, IS_INTERVENTION, key_of_action
from repertory.system.text import shortened

_KEYS = frozenset(ACTION_KEYS)

_ROUNDING = 5e-5
"""An action that differs by less, as a share of its range, is the same action."""

Taken = dict[int, Array]
"""By copy, an action in the form that a policy gives."""


class ActionsTaken:
    """Those of some copies' newest step. They may equal the actions that were given."""

    def __init__(self, spaces: Spaces) -> None:
        self.by_copy: Taken = {}
        self._spaces = spaces

    def take(self, copy: int, info: Any) -> Any:
        """Returns the rest of the info, since an action is no number to report."""
        if not isinstance(info, dict) or _KEYS.isdisjoint(info):
            return info
        if key := key_of_action(info):
            self.by_copy[copy] = self._checked(key, info[key])
        return _rest(info)

    def take_batch(self, info: dict[str, Any], copies: Array) -> dict[str, Any]:
        """The same for a vector environment, in which `_key` says which copies have `key`."""
        if _KEYS.isdisjoint(info):
            return info
        keys = [key for key in (*_KEYS, IS_INTERVENTION) if key in info]
        has_key = {key: copies & info.get(f"_{key}", True) for key in keys}
        for copy in np.flatnonzero(np.any(list(has_key.values()), axis=0)).tolist():
            self.take(copy, {k: _of_copy(k, info[k], copy) for k in keys if has_key[k][copy]})
        return _rest(info)

    def drain(self) -> Taken:
        taken, self.by_copy = self.by_copy, {}
        return taken

    def _checked(self, key: str, action: Any) -> Array:
        try:
            by_leaf = checked_action(self._spaces, action)
        except BadAction as problem:
            shown = shortened(" ".join(repr(action).split()), 300)
            raise BadValue(
                f'info["{key}"] is {shown}. {problem}. If it is no correction, rename the key.'
            ) from None
        batch = {name: np.array([value], np.float64) for name, value in by_leaf.items()}
        stored: Array = self._spaces.stored_actions(batch)[0]
        return stored


class RescaledReports(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Goes around a RescaleAction, whose environment reports actions in its own units."""

    def step(self, action: Any) -> Any:
        *outcome, info = self.env.step(action)
        if isinstance(info, dict) and (key := key_of_action(info)):
            inner = cast(Any, self.env).env.action_space
            center, radius = center_and_radius(cast(Box, inner))
            our_center, our_radius = center_and_radius(cast(Box, self.action_space))
            with suppress(TypeError, ValueError):  # A bad one is named when it is checked.
                taken = np.reshape(info[key], center.shape)
                info = info | {key: our_center + our_radius * (taken - center) / radius}
        return *outcome, info


def correction_size(spaces: Spaces, given: Array, taken: Array) -> float:
    """How far the action taken is from what the environment got for the policy's `given`.

    That is 0 for the same action, and at most 1, for the whole range or another discrete choice.
    """
    received = spaces.stored_actions(spaces.by_leaf(spaces.for_env(np.array([given]))))[0]
    width = 2 * center_and_radius(spaces.action)[1] if isinstance(spaces.action, Box) else 1
    distance = np.abs(taken - received)
    tolerance = _ROUNDING * width + np.spacing(np.abs(received, dtype=np.float32))
    return min(float(np.max(distance / width * (distance > tolerance))), 1.0)


def refuse_in_game(infos: Iterable[Any]) -> None:
    """Learning as if the agents' own actions had been taken would give a wrong policy."""
    for info in infos:
        if isinstance(info, dict) and not _KEYS.isdisjoint(info) and (key := key_of_action(info)):
            raise Refusal(
                f'info["{key}"] reports a correction, which is for a single agent, and this is a '
                "game. To train with the corrections as a part of its rules, leave the key out."
            )


def _rest(info: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in info.items() if key not in _KEYS}


def _of_copy(key: str, column: Any, copy: int) -> Any:
    if isinstance(column, Mapping):
        return {name: _of_copy(key, part, copy) for name, part in column.items()}
    if isinstance(column, tuple):
        return tuple(_of_copy(key, part, copy) for part in column)
    try:
        value = column[copy]
    except (IndexError, TypeError):
        raise BadValue(f'info["{key}"] must have an entry for each copy.') from None
    # Gymnasium turns one copy's None into NaN, if another copy has reported an array.
    is_numbers = isinstance(value, np.ndarray | np.floating) and value.dtype.kind == "f"
    return None if is_numbers and np.isnan(value).all() else value
