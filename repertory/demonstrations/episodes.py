"""One form for episodes from any source, and what they must be like."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from repertory.errors import InputError
from repertory.experience.rows import FLOAT32_MAX, Array
from repertory.spaces.actions import choices, first_choices
from repertory.spaces.agent import MASK, Spaces
from repertory.spaces.leaves import Leaf

_SLACK = 1e-5
"""Of an action's range, for bounds that were rounded to another precision."""


@dataclass(frozen=True)
class Episode:
    shown: dict[str, Array]
    """By field, with a row for the last observation too."""
    actions: dict[str, Array]
    rewards: Array
    terminated: bool


def from_arrays(number: int, given: Mapping[str, Any], spaces: Spaces) -> Episode:
    """Without its last observation, an episode that was cut off loses its last step."""
    if not isinstance(given, Mapping):
        raise InputError(f"Episode {number} must be a dict of observations, actions and rewards.")
    for key in {"observations", "actions", "rewards", "terminated"} - given.keys():
        raise InputError(f"Episode {number} has no {key}. Add it.")
    shown = {x.name: _column(number, x, given["observations"]) for x in spaces.leaves}
    actions = {x.name: _column(number, x, given["actions"]) for x in spaces.action_leaves}
    if MASK in given:
        shown[MASK] = np.asarray(given[MASK])
    rewards, terminated = np.asarray(given["rewards"]), bool(np.any(given["terminated"]))
    if all(column.shape[:1] == rewards.shape[:1] != () for column in shown.values()):
        if terminated:  # Nothing is bootstrapped from it, so any observation will do.
            shown = {name: np.concatenate([x, x[-1:]]) for name, x in shown.items()}
        else:
            actions, rewards = {name: x[:-1] for name, x in actions.items()}, rewards[:-1]
    return Episode(shown, actions, rewards, terminated)


def checked(episodes: Iterable[Episode], spaces: Spaces) -> list[Episode]:
    """Those that have a step. Messages count episodes and steps from 0."""
    kept = []
    for number, episode in enumerate(episodes):
        try:
            _check(episode, spaces)
        except ValueError as error:
            raise InputError(f"In episode {number}, {error}.") from None
        kept += [episode] * bool(len(episode.rewards))
    if not kept:
        raise InputError("There is no episode with a step.")
    return kept


def _column(number: int, leaf: Leaf, values: Any) -> Array:
    """From arrays by key, or from a list with one value for each step."""
    try:
        is_by_step = isinstance(values, list) and leaf.path
        return np.array([leaf.pick(x) for x in values]) if is_by_step else leaf.pick(values, True)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"Episode {number} has no array for {leaf.name}: {error!r}.") from None


def _check(episode: Episode, spaces: Spaces) -> None:
    if episode.rewards.ndim != 1:
        raise ValueError(f"reward has shape {episode.rewards.shape}, and needs one number a step")
    steps = len(episode.rewards)
    _check_array("reward", episode.rewards, (steps,))
    for leaves, columns, rows in (
        (spaces.leaves, episode.shown, steps + 1),
        (spaces.action_leaves, episode.actions, steps),
    ):
        for leaf in leaves:
            if leaf.name not in columns:
                raise ValueError(f"{leaf.name} is missing. It has {', '.join(columns) or 'none'}")
            _check_array(leaf.name, columns[leaf.name], (rows, *leaf.field.shape))
            if columns is episode.actions or not isinstance(leaf.space, Box):
                _check_bounds(leaf, columns[leaf.name])
    if MASK in episode.shown and spaces.mask == MASK:
        _check_array(MASK, episode.shown[MASK], (steps + 1, spaces.mask_size))


def _check_array(name: str, values: Array, shape: tuple[int, ...]) -> None:
    if values.shape != shape and (values.size or shape[0]):
        raise ValueError(f"{name} has shape {values.shape}, and must have {shape}")
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be numbers, and is {values.dtype}")
    if values.dtype.kind == "f" and len(bad := np.argwhere(~(np.abs(values) <= FLOAT32_MAX))):
        raise ValueError(f"{name} is {values[tuple(bad[0])]} at step {bad[0][0]}")


def _check_bounds(leaf: Leaf, values: Array) -> None:
    if not values.size:
        return
    if isinstance(space := leaf.space, Box):
        slack = _SLACK * np.minimum(space.high.astype(float) - space.low, 1e3)
        outside = (values < space.low - slack) | (values > space.high + slack)
    else:
        offsets = values - first_choices(space).astype(float)
        outside = (offsets < 0) | (offsets >= choices(space)) | (offsets % 1 != 0)
    if len(bad := np.argwhere(outside)):
        step = bad[0][0]
        raise ValueError(f"{leaf.name} is {values[step]} at step {step}, which is outside {space}")
