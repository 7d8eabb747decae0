"""Gymnasium spaces, and the columns of a row that they make."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from gymnasium import spaces as gym

from repertory.errors import InputError
from repertory.experience.rows import Array, Field
from repertory.spaces.serialization import build, describe

Space: TypeAlias = gym.Space[Any]
Observations: TypeAlias = dict[str, Array]
"""A batch of observations: one array for each leaf of the space, by its field's name."""

MASK = "action_mask"
"""The key of `info`, or of an observation, that says which choices are legal."""

CONTEXT = "context/"

_LEAVES = (gym.Box, gym.Discrete, gym.MultiDiscrete, gym.MultiBinary)
# Environments often write "no bound" as the largest float.
_HUGE = 1e18


@dataclass(frozen=True)
class Leaf:
    """A part of an observation that is one array."""

    name: str
    path: tuple[str | int, ...]
    space: Space

    @cached_property
    def field(self) -> Field:
        return Field(self.name, str(self.space.dtype), self.space.shape or ())

    @property
    def is_normalized(self) -> bool:
        """Whether `normalize.observations` applies. Pixels and categories have a known scale."""
        return isinstance(self.space, gym.Box) and self.space.dtype not in (np.uint8, np.bool_)

    def pick(self, observation: Any) -> Any:
        for key in self.path:
            observation = observation[key]
        return observation


@dataclass(frozen=True)
class Stack:
    """The first axis of every leaf is the last few frames, oldest first."""

    frames: int
    pads_with_zeros: bool
    """For the frames before an episode's first. Otherwise that one is repeated."""


@dataclass(frozen=True, eq=False)
class Spaces:
    """What one copy of an environment observes and does. TeamSpaces is the same for a game."""

    observation: Space
    action: Space
    stack: Stack | None = None
    mask: str | None = None
    """Where the legal choices are: MASK if they come from `info`, or else in the observation."""
    context: "Spaces | None" = None
    """What a central critic is shown of the agent's game. Its leaves' names start with CONTEXT."""

    @classmethod
    def of(cls, observation: Any, action: Any, stack: Stack | None = None) -> Self:
        """Checks an environment's spaces, which may also be those of the old `gym` package."""
        described = describe(observation, "observation"), describe(action, "action")
        spaces = cls(build(described[0]), build(described[1]), stack)
        if not isinstance(spaces.action, _LEAVES):
            raise InputError(
                f"No algorithm takes the action space {spaces.action}. Wrap the environment so "
                "that its actions are one Box, Discrete, MultiDiscrete or MultiBinary."
            )
        if not any(np.prod(leaf.field.shape) for leaf in spaces.leaves):
            raise InputError(f"The observation space {spaces.observation} is empty. Add to it.")
        masked = cls(spaces.observation, spaces.action, stack, f"observation/{MASK}")
        if spaces.mask_size and masked.mask_fields:
            if (size := sum(masked.mask_fields.values())) != spaces.mask_size:
                raise InputError(
                    f"{masked.mask} has {size} elements, but {spaces.action} offers "
                    f"{spaces.mask_size} choices. Give it one element for each."
                )
            return masked
        return spaces

    @classmethod
    def from_json(cls, text: str) -> Self:
        described = json.loads(text)
        observation, action = build(described["observation"]), build(described["action"])
        stack = Stack(**described["stack"]) if "stack" in described else None
        return cls(observation, action, stack, described.get("mask"))

    @cached_property
    def json(self) -> str:
        parts = {"observation": self.observation, "action": self.action}
        described = {name: describe(space, name) for name, space in parts.items()}
        extras = {"stack": self.stack and asdict(self.stack), "mask": self.mask}
        return json.dumps(described | {key: value for key, value in extras.items() if value})

    @cached_property
    def leaves(self) -> tuple[Leaf, ...]:
        return tuple(_leaves(self.observation, "observation", ()))

    @property
    def mask_size(self) -> int:
        """A mask lists the choices of each element of an action, one element after another."""
        return 0 if isinstance(self.action, gym.Box) else int(choices(self.action).sum())

    @cached_property
    def stored_fields(self) -> tuple[Field, ...]:
        """What a row keeps of an observation. Of a stack, that is only the newest frame."""
        fields = [leaf.field for leaf in self.leaves]
        if self.stack:
            fields = [Field(field.name, field.dtype, field.shape[1:]) for field in fields]
        if self.mask == MASK:
            fields.append(Field(MASK, "bool", (self.mask_size,)))
        return tuple(fields)

    @cached_property
    def mask_fields(self) -> dict[str, int]:
        """The size of each field that holds a part of the mask, in order."""
        fields = (f for f in self.stored_fields if f"{f.name}/".startswith(f"{self.mask}/"))
        return {field.name: int(np.prod(field.shape)) for field in fields}

    def nested(self, leaves: Mapping[str, Any]) -> Any:
        """Values by leaf name, put in the dicts and tuples of the observation space."""
        return _nested(self.observation, (leaves[leaf.name] for leaf in self.leaves))

    @property
    def action_field(self) -> Field:
        """Rows hold a continuous action in the environment's units, and a choice from 0."""
        dtype = "float32" if isinstance(self.action, gym.Box) else "int32"
        return Field("action", dtype, self.action.shape or ())

    def for_env(self, actions: Array) -> Array:
        """A batch of a policy's actions as a new array, each of which the action space contains."""
        space = self.action
        if isinstance(space, gym.Box):
            if not np.issubdtype(space.low.dtype, np.floating):
                actions = np.rint(actions)
            actions = np.minimum(np.maximum(actions, space.low), space.high)
        else:
            actions = actions + getattr(space, "start", 0)
        return actions.astype(space.dtype)

    @property
    def names(self) -> list[str]:
        """Of the agents. A lone one has no name."""
        return [""]

    @property
    def members(self) -> list["Spaces"]:
        """Each agent's."""
        return [self]

    def of_agent(self, agent: int, columns: Any) -> Observations:
        """One agent's fields, by the names that they would have if it were alone."""
        return dict(columns)

    def present(self, shown: Observations) -> list[int]:
        """The agents that have an observation in the first of these rows."""
        return [0]

    def each_for_env(self, actions: Array) -> list[Array]:
        return [self.for_env(actions)]

    def as_used_in(self, run: "Spaces") -> "Spaces":
        """A run may do without what the environment offers: stacks, masks, or a game's state."""
        return Spaces(self.observation, self.action, run.stack and self.stack, run.mask)

    def random_actions(self, shown: Observations, rng: np.random.Generator) -> Array:
        """A legal one for each of a batch of observations, as a policy would give them."""
        count = len(shown[self.leaves[0].name])
        shape = (count, *self.action_field.shape)
        if isinstance(self.action, gym.Box):
            center, radius = center_and_radius(self.action)
            return (center + radius * rng.uniform(-1, 1, shape)).astype(np.float32)
        draws = rng.random((count, self.mask_size))
        if self.mask:
            sizes = self.mask_fields.items()
            draws += np.hstack([shown[name].reshape(count, -1)[:, -n:] for name, n in sizes]) != 0
        elements = np.split(draws, np.cumsum(choices(self.action))[:-1], axis=1)
        return np.stack([element.argmax(1) for element in elements], axis=1).reshape(shape)

    def empty_observations(self, count: int) -> Observations:
        fields = (leaf.field for leaf in self.leaves)
        return {field.name: np.zeros((count, *field.shape), field.dtype) for field in fields}

    def __str__(self) -> str:
        stacked, masked = " of stacked frames" * bool(self.stack), " with a mask" * bool(self.mask)
        return (
            f"observations {summary(self.observation)}{stacked}, "
            f"actions {summary(self.action)}{masked}"
        )


def is_bounded(space: gym.Box) -> Array:
    """For each element, whether it has both bounds."""
    bounded: Array = np.maximum(-space.low.astype(float), space.high.astype(float)) < _HUGE
    return bounded


def center_and_radius(space: gym.Box) -> tuple[Array, Array]:
    """The map from [-1, 1] onto the bounds. Elements without two different bounds are left be."""
    scaled = is_bounded(space) & (space.low < space.high)
    low = np.where(scaled, space.low, -1).astype(float)
    high = np.where(scaled, space.high, 1).astype(float)
    return (high + low) / 2, (high - low) / 2


def choices(space: Space) -> Array:
    """For each element of a space of categories, how many values it can take."""
    if isinstance(space, gym.MultiBinary):
        return np.full(space.shape, 2)
    return np.asarray(space.n if isinstance(space, gym.Discrete) else space.nvec, np.int64)  # type: ignore[attr-defined]


def first_choices(space: Space) -> Array:
    """For each element of a space of categories, its lowest value."""
    return np.broadcast_to(getattr(space, "start", 0), space.shape or ())


def summary(space: Space) -> str:
    """Like `str`, without a Box's bounds, which can fill a screen."""
    if isinstance(space, gym.Box):
        return f"Box({space.shape}, {space.dtype})"
    if isinstance(space, gym.Dict):
        return f"Dict({', '.join(f'{key}: {summary(part)}' for key, part in space.items())})"
    if isinstance(space, gym.Tuple):
        return f"Tuple({', '.join(map(summary, space.spaces))})"
    return str(space)


def _leaves(space: Space, name: str, path: tuple[str | int, ...]) -> Iterator[Leaf]:
    if isinstance(space, gym.Dict | gym.Tuple):
        parts = space.spaces.items() if isinstance(space, gym.Dict) else enumerate(space.spaces)
        for key, part in parts:
            escaped = str(key).replace("%", "%25").replace("/", "%2F")
            yield from _leaves(part, f"{name}/{escaped}", (*path, key))
    else:
        yield Leaf(name, path, space)


def _nested(space: Space, values: Iterator[Any]) -> Any:
    if isinstance(space, gym.Dict):
        return {key: _nested(part, values) for key, part in space.items()}
    if isinstance(space, gym.Tuple):
        return tuple(_nested(part, values) for part in space.spaces)
    return next(values)
