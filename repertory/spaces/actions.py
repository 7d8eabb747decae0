"""Action spaces as algorithms see them: one array that is discrete, continuous or both."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces as gym

from repertory.experience.rows import Array
from repertory.spaces.leaves import Space, end_to_end, leaves_of, nested

# Environments often write "no bound" as the largest float.
_HUGE = 1e18


class Mixed(gym.Space[Array]):
    """One vector of floats: discrete `choices`, each counted from 0, then continuous `amounts`."""

    def __init__(self, choices: gym.MultiDiscrete, amounts: gym.Box) -> None:
        self.choices, self.amounts = choices, amounts
        super().__init__((choices.nvec.size + amounts.low.size,), np.float32)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mixed) and parts_of(self) == parts_of(other)

    def __repr__(self) -> str:
        return f"{self.choices} and Box({self.amounts.shape}, float32)"


class Structure:
    """An environment's Tuple or Dict of actions, and the `flat` space that stands for it."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.leaves = leaves_of(space, "action")
        boxes = [leaf for leaf in self.leaves if isinstance(leaf.space, gym.Box)]
        self.discrete_leaves = [leaf for leaf in self.leaves if not isinstance(leaf.space, gym.Box)]
        self.places = end_to_end((*self.discrete_leaves, *boxes))
        parts: list[Any] = []
        if self.discrete_leaves:
            counts = [choices(leaf.space).ravel() for leaf in self.discrete_leaves]
            parts.append(gym.MultiDiscrete(np.concatenate(counts)))
        if boxes:
            parts.append(joined_boxes([leaf.space for leaf in boxes]))
        self.flat: Space = Mixed(*parts) if len(parts) == 2 else parts[0]

    def split(self, actions: Array) -> dict[str, Array]:
        """Splits a batch of flat actions by leaf, and fits each part to its leaf's space."""
        parts = ((leaf, actions[:, self.places[leaf.name]]) for leaf in self.leaves)
        return {
            leaf.name: fitted(leaf.space, part.reshape(len(part), *leaf.field.shape))
            for leaf, part in parts
        }

    def each(self, actions: Array) -> list[Any]:
        rows = zip(*self.split(actions).values(), strict=True)
        return [nested(self.space, iter(row)) for row in rows]

    def together(self, actions: Array) -> Any:
        """Nests a batch of flat actions as a vector environment takes them."""
        return nested(self.space, iter(self.split(actions).values()))


def parts_of(space: Space) -> tuple[Space | None, gym.Box | None]:
    """Returns an action space's discrete part and its continuous part."""
    if isinstance(space, Mixed):
        return space.choices, space.amounts
    return (None, space) if isinstance(space, gym.Box) else (space, None)


def joined_boxes(boxes: Sequence[Any]) -> gym.Box:
    with np.errstate(over="ignore"):
        low = np.concatenate([box.low.ravel() for box in boxes], dtype=np.float32, casting="unsafe")
        high = np.concatenate([b.high.ravel() for b in boxes], dtype=np.float32, casting="unsafe")
    return gym.Box(low, high)


def fitted(space: Space, actions: Array) -> Array:
    """Returns a copy of a batch of a policy's actions, moved into the space's range and dtype."""
    if isinstance(space, gym.Box):
        if not np.issubdtype(space.low.dtype, np.floating):
            actions = np.rint(actions)
        actions = np.minimum(np.maximum(actions, space.low), space.high)
    else:
        actions = actions + getattr(space, "start", 0)
    return actions.astype(space.dtype)


def is_bounded(space: gym.Box) -> Array:
    """Says for each element whether it has both bounds."""
    bounded: Array = np.maximum(-space.low.astype(float), space.high.astype(float)) < _HUGE
    return bounded


def center_and_radius(space: gym.Box) -> tuple[Array, Array]:
    """Returns the map from [-1, 1] onto the bounds. It is the identity where those are missing."""
    scaled = is_bounded(space) & (space.low < space.high)
    low = np.where(scaled, space.low, -1).astype(float)
    high = np.where(scaled, space.high, 1).astype(float)
    return (high + low) / 2, (high - low) / 2


def choices(space: Space) -> Array:
    """Returns how many values each discrete element can take."""
    if isinstance(space, Mixed):
        return choices(space.choices)
    if isinstance(space, gym.MultiBinary):
        return np.full(space.shape, 2)
    return np.asarray(space.n if isinstance(space, gym.Discrete) else space.nvec, np.int64)  # type: ignore[attr-defined]


def first_choices(space: Space) -> Array:
    """Returns the lowest value of each element of a discrete space."""
    return np.broadcast_to(getattr(space, "start", 0), space.shape or ())
