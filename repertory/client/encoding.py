"""Turns an environment's values into the messages of acting.proto, and back."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from repertory.errors import InputError
from repertory.system.info_keys import ACTION_KEYS
from repertory.v1 import acting_pb2 as pb

Space: TypeAlias = dict[str, Any]
"""A space as the JSON of a PartDescription has it."""

Arrays: TypeAlias = dict[str, NDArray[Any]]
"""An observation, as an array for each of its parts by that part's name."""

LARGEST = 1e15
"""Its square still fits a float32, so one client's number cannot overflow in a network."""

MASK = "action_mask"
_MAX_INFO_KEYS, _MAX_INFO_NAME, _MAX_INFO_DEPTH = 64, 80, 3


class Encoding:
    """For one agent, as the actor has described it."""

    def __init__(self, agent: pb.AgentDescription) -> None:
        self.agent = agent
        self.spaces: dict[str, Space] = {p.name: json.loads(p.space) for p in agent.observation}
        self.action_space: Space = json.loads(agent.action.space)

    def arrays(self, observation: Any) -> Arrays:
        arrays = {}
        for part in self.agent.observation:
            value, space = _picked(observation, part.name), self.spaces[part.name]
            if space["type"] == "Sequence":
                items = [np.hstack(list(_numbers(space["item"], item))) for item in value]
                value = np.array(items, np.float32).reshape(len(items), part.shape[1])
            arrays[part.name] = np.asarray(value)
        return arrays

    def write(self, step: pb.Step, arrays: Arrays) -> None:
        for part in self.agent.observation:
            array = arrays[part.name]
            tensor = step.parts[part.name] if part.name else step.observation
            tensor.shape.extend(array.shape)
            if array.dtype == np.dtype(part.dtype):
                tensor.data = array.tobytes()
            else:
                tensor.values.extend(array.ravel().astype(float).tolist())

    def action(self, values: Sequence[float]) -> Any:
        """From an Action's `values`, what the environment takes."""
        return _action(self.action_space, iter(values))

    def values(self, action: Any, name: str) -> list[float]:
        """The reverse of `action`. `name` says in an error where the action is from."""
        size = math.prod(self.agent.action.shape)
        try:
            values = np.hstack(list(_numbers(self.action_space, action))).astype(float)
        except (LookupError, TypeError, ValueError):
            values = None
        if values is None or values.size != size or not (np.abs(values) <= LARGEST).all():
            raise InputError(
                f"{name} is {action!r:.80}, but must have the form of an action, with {size} "
                "finite numbers in all."
            )
        return [*values.tolist()]


def mask_flags(mask: Sequence[bool]) -> list[bool]:
    values = np.ravel(mask)
    if not (values >= 0).all():
        raise InputError(
            f"action_mask holds {values.min():g}, but must be flags that are true for the legal "
            "choices. If it is meant to be added to logits, give `mask == 0` instead."
        )
    return [bool(value) for value in values]


def info_numbers(info: Mapping[str, Any]) -> dict[str, float]:
    """What a run reports of a Gymnasium `info`: its finite numbers, also those in nested dicts."""
    return dict(list(_info_items(info, "", 1))[:_MAX_INFO_KEYS])


def _info_items(info: Mapping[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, float]]:
    for key, value in info.items():
        name = f"{prefix}{key}"
        if isinstance(value, np.ndarray | np.generic) and value.size == 1:
            value = value.item()
        if isinstance(value, Mapping) and depth < _MAX_INFO_DEPTH:
            yield from _info_items(value, f"{name}/", depth + 1)
        elif key in (*ACTION_KEYS, MASK):
            continue
        elif isinstance(value, int | float) and abs(value) <= LARGEST:
            yield name[:_MAX_INFO_NAME], float(value)


def leaves(space: Space) -> Iterator[Space]:
    """Yields the spaces of the arrays that make up a space, in its order."""
    if "spaces" not in space and space["type"] != "Text":
        yield space
    for _, part in _parts(space):
        yield from leaves(part)


def _numbers(space: Space, value: Any) -> Iterator[Any]:
    """Yields each leaf's numbers, in the order of the space."""
    if "spaces" not in space:
        yield np.ravel(value) if space["type"] != "Text" else []
    for key, part in _parts(space):
        yield from _numbers(part, value[key])


def _action(space: Space, values: Iterator[float]) -> Any:
    if "spaces" in space:
        parts = {key: _action(part, values) for key, part in _parts(space)}
        return parts if space["type"] == "Dict" else tuple(parts.values())
    numbers = np.fromiter(values, np.float64, math.prod(space["shape"]))
    return numbers.astype(space.get("dtype", "int8")).reshape(space["shape"])[()]


def _parts(space: Space) -> Any:
    return space["spaces"] if space["type"] == "Dict" else enumerate(space.get("spaces", ()))


def _picked(observation: Any, name: str) -> Any:
    for escaped in name.split("/") if name else ():
        key = escaped.replace("%2F", "/").replace("%25", "%")
        try:
            is_named = isinstance(observation, Mapping) and key in observation
            observation = observation[key if is_named else int(key)]
        except (LookupError, TypeError, ValueError):
            raise InputError(f"The observation has no {name}.") from None
    return observation
