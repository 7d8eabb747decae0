"""One form for logged episodes from any source, and the checks that they must pass."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from gymnasium.spaces import Box

from repertory.errors import InputError
from repertory.experience.rows import FLOAT32_MAX, Array
from repertory.logs.flags import as_masks
from repertory.spaces.actions import choices, first_choices
from repertory.spaces.agent import MASK, Spaces
from repertory.spaces.leaves import Leaf

_SLACK = 1e-5
"""The share of an action's range that allows for bounds rounded to another precision."""


@dataclass(frozen=True)
class Episode:
    observations: dict[str, Array]
    """Each field's values, with a row for the last observation too."""
    actions: dict[str, Array]
    rewards: Array | None
    terminated: bool
    has_lost_reward: bool = False
    """Whether a last step that had to be left out had a reward."""
    life_lost: Array | None = None
    """Whether a life was lost at each observation. Only a recording says so."""

    @property
    def steps(self) -> int:
        return len(next(iter(self.actions.values())))

    def without_last_step(self) -> Self:
        steps, rewards = self.steps - 1, self.rewards
        return replace(
            self,
            observations={name: values[: steps + 1] for name, values in self.observations.items()},
            actions={name: values[:steps] for name, values in self.actions.items()},
            rewards=None if rewards is None else rewards[:steps],
            has_lost_reward=rewards is not None and bool(np.any(rewards[steps:] != 0)),
            life_lost=None if self.life_lost is None else self.life_lost[: steps + 1],
        )


def checked(episodes: Iterable[Episode], spaces: Spaces) -> list[Episode]:
    """Returns the episodes that have a step, in the shapes of the spaces, or refuses them."""
    kept, has_lost_reward = [], False
    for number, episode in enumerate(episodes):
        has_lost_reward |= episode.has_lost_reward
        try:
            if episode.steps:
                kept.append(_fitted(episode, spaces))
        except InputError as error:
            raise InputError(f"In episode {number}, {error}") from None
    if has_lost_reward and not any(np.any(episode.rewards) for episode in kept):
        raise InputError(
            "Its only rewards are for the last steps of episodes that were cut off, and it lacks "
            "what those steps led to. Add the next observations, or mark such ends as terminated."
        )
    if not kept:
        raise InputError("There is no episode with a step.")
    for name, has in (
        ("rewards", [episode.rewards is not None for episode in kept]),
        (MASK, [MASK in episode.observations for episode in kept]),
    ):
        if any(has) and not all(has):
            raise InputError(
                f"Only {sum(has):,} of {len(has):,} episodes have {name}. Add the rest."
            )
    return kept


def require_numbers(name: str, values: Array) -> None:
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} must be numbers, and is {values.dtype}.")
    if values.dtype.kind == "f":
        _refuse_any(name, values, ~(np.abs(values) <= FLOAT32_MAX), "")


def _fitted(episode: Episode, spaces: Spaces) -> Episode:
    steps, rewards = episode.steps, episode.rewards
    if rewards is not None:
        rewards = _shaped("reward", rewards, (steps,))
    observations = {
        leaf.name: _leaf_values(leaf, episode.observations, steps + 1) for leaf in spaces.leaves
    }
    actions = {x.name: _leaf_values(x, episode.actions, steps) for x in spaces.action_leaves}
    for leaf in spaces.leaves:
        if not isinstance(leaf.space, Box):
            _check_bounds(leaf, observations[leaf.name])
        _check_dtype(leaf, observations[leaf.name])
    for leaf in spaces.action_leaves:
        _check_bounds(leaf, actions[leaf.name])
        _check_dtype(leaf, actions[leaf.name])
    if MASK in episode.observations and spaces.mask == MASK:
        masks = as_masks(MASK, episode.observations[MASK])
        observations[MASK] = _shaped(MASK, masks, (steps + 1, spaces.mask_size))
    return replace(episode, observations=observations, actions=actions, rewards=rewards)


def _leaf_values(leaf: Leaf, columns: dict[str, Array], rows: int) -> Array:
    if leaf.name not in columns:
        raise InputError(f"{leaf.name} is missing. It has {', '.join(columns) or 'none'}.")
    return _shaped(leaf.name, columns[leaf.name], (rows, *leaf.field.shape))


def _shaped(name: str, values: Array, shape: tuple[int, ...]) -> Array:
    """Reshapes an array. Axes of size 1 may come and go, and a row may be flat, as in a table."""
    ours, theirs = ([n for n in each[1:] if n != 1] for each in (shape, values.shape))
    if values.shape[:1] != shape[:1] or theirs not in (ours, [math.prod(ours)]):
        raise InputError(f"{name} has shape {values.shape}, and must have {shape}.")
    require_numbers(name, values)
    return values.reshape(shape)


def _check_bounds(leaf: Leaf, values: Array) -> None:
    if isinstance(space := leaf.space, Box):
        slack = _SLACK * np.minimum(space.high.astype(float) - space.low, 1e3)
        slack = slack + np.finfo(np.float32).eps * np.abs(values.astype(float))
        outside = (values < space.low - slack) | (values > space.high + slack)
    else:
        offsets = values - first_choices(space).astype(float)
        outside = (offsets < 0) | (offsets >= choices(space)) | (offsets % 1 != 0)
    if len(bad := np.argwhere(outside)):
        step = bad[0][0]
        raise InputError(f"{leaf.name} is {values[step]} at step {step}, which is outside {space}.")


def _check_dtype(leaf: Leaf, values: Array) -> None:
    """Refuses values that a cast would change by more than a float's rounding."""
    dtype = np.dtype(leaf.field.dtype)
    if values.dtype == dtype:
        return
    is_picture = leaf.is_pixels and values.ndim > 2 and np.max(leaf.space.high) == 255  # type: ignore[attr-defined]
    if is_picture and values.dtype.kind == "f" and values.min() >= 0 and 0 < values.max() <= 1:
        raise InputError(
            f"{leaf.name} runs from 0 to 1, and its space has bytes. Multiply it by 255, and "
            "round it to uint8."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        stored = values.astype(dtype)
    is_changed = np.isinf(stored) if dtype.kind == "f" else stored != values
    _refuse_any(leaf.name, values, is_changed, f", which its space's {dtype} cannot hold")


def _refuse_any(name: str, values: Array, is_bad: Array, reason: str) -> None:
    if is_bad.any():
        place = np.unravel_index(is_bad.argmax(), is_bad.shape)
        raise InputError(f"{name} is {values[place]} at step {place[0]}{reason}.")
