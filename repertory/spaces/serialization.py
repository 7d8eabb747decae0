"""Describes a space in plain values, and builds it again from them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces as gym

from repertory.errors import InputError
from repertory.experience.rows import DTYPES, Array
from repertory.spaces.leaves import Items, Space

_CURES = {
    "Graph": "List repertory.demos.graphs:NodesAndEdges in env.wrappers, which makes lists of it",
    "OneOf": "List FlattenObservation in env.wrappers, or a wrapper of your own",
}
_CURE = "Wrap the environment so that it is made of Box, Discrete, MultiDiscrete and MultiBinary"


def describe(space: Any, name: str, max_items: int | None = None) -> dict[str, Any]:
    """Returns a space as plain values. A Sequence is refused unless `max_items` limits it."""
    kinds = {kind.__name__ for kind in type(space).__mro__}
    if "Dict" in kinds and all(isinstance(key, str | int) for key in space.spaces):
        # Sorted, so that the order in which an environment lists its keys does not matter.
        keys = sorted(space.spaces, key=str)
        parts = [[key, describe(space.spaces[key], f"{name}/{key}", max_items)] for key in keys]
        return {"type": "Dict", "spaces": parts}
    if "Tuple" in kinds:
        items = [describe(part, f"{name}/{i}", max_items) for i, part in enumerate(space.spaces)]
        return {"type": "Tuple", "spaces": items}
    if isinstance(space, Items):
        return _sequence(space.item, name, max_items or space.limit, space.is_stacked)
    if "Sequence" in kinds and hasattr(space, "feature_space") and max_items:
        return _sequence(space.feature_space, name, max_items, getattr(space, "stack", False))
    if "MultiBinary" in kinds:
        return {"type": "MultiBinary", "shape": list(space.shape)}
    if kinds & {"Box", "Discrete", "MultiDiscrete"} and str(space.dtype) in DTYPES:
        common = {"shape": list(space.shape), "dtype": str(space.dtype)}
        if "Box" in kinds:
            return {"type": "Box", **common, "low": _short(space.low), "high": _short(space.high)}
        start = _short(getattr(space, "start", 0))
        if "Discrete" in kinds:
            return {"type": "Discrete", **common, "n": _short(space.n), "start": start}
        return {"type": "MultiDiscrete", **common, "n": _short(space.nvec), "start": start}
    is_action = name.startswith("action")
    if not is_action and getattr(getattr(space, "dtype", None), "kind", None) in ("U", "S"):
        return {"type": "Text"}
    cure = _CURE if is_action else next((_CURES[kind] for kind in _CURES if kind in kinds), _CURE)
    raise InputError(f"No algorithm works with {space} as the space of the {name}. {cure}.")


def _sequence(item: Any, name: str, limit: int, is_stacked: bool) -> dict[str, Any]:
    described = describe(item, f"items of the {name}")
    if not Items(build(described), 1, is_stacked).width:
        return {"type": "Text"}  # A list of words.
    return {"type": "Sequence", "item": described, "max_items": limit, "stack": bool(is_stacked)}


def _short(values: Any) -> Any:
    """Returns one number if all are equal, as an image's bounds are, and otherwise a list."""
    array = np.asarray(values)
    return array.flat[0].item() if array.size and (array == array.flat[0]).all() else array.tolist()


def build(described: Mapping[str, Any]) -> Space:
    def full(key: str) -> Array:
        return np.full(described["shape"], described[key], described["dtype"])

    match described["type"]:
        case "Dict":
            return gym.Dict([(key, build(part)) for key, part in described["spaces"]])
        case "Tuple":
            return gym.Tuple(map(build, described["spaces"]))
        case "Sequence":
            return Items(build(described["item"]), described["max_items"], described["stack"])
        case "Text":
            return gym.Text(1, min_length=0)
        case "MultiBinary":
            shape = described["shape"]
            return gym.MultiBinary(shape[0] if len(shape) == 1 else shape)
        case "Box":
            return gym.Box(full("low"), full("high"), dtype=described["dtype"])
        case "MultiDiscrete":
            return gym.MultiDiscrete(full("n"), described["dtype"], start=full("start"))
        case _:
            return gym.Discrete(described["n"], start=described["start"], dtype=described["dtype"])
