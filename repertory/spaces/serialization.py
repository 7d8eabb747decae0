"""Describes a space in plain values, and builds it again from them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces as gym

from repertory.errors import InputError
from repertory.experience.rows import DTYPES, Array


def describe(space: Any, name: str) -> dict[str, Any]:
    kinds = {kind.__name__ for kind in type(space).__mro__}
    if "Dict" in kinds and all(isinstance(key, str | int) for key in space.spaces):
        # Sorted, so that the order in which an environment lists its keys does not matter.
        keys = sorted(space.spaces, key=str)
        parts = [[key, describe(space.spaces[key], f"{name}/{key}")] for key in keys]
        return {"type": "Dict", "spaces": parts}
    if "Tuple" in kinds:
        items = [describe(part, f"{name}/{i}") for i, part in enumerate(space.spaces)]
        return {"type": "Tuple", "spaces": items}
    if "MultiBinary" in kinds:
        return {"type": "MultiBinary", "shape": list(space.shape)}
    if kinds & {"Box", "Discrete", "MultiDiscrete"} and str(space.dtype) in DTYPES:
        common = {"shape": list(space.shape), "dtype": str(space.dtype)}
        if "Box" in kinds:
            return {"type": "Box", **common, "low": _short(space.low), "high": _short(space.high)}
        kind, sizes = (
            ("Discrete", space.n) if "Discrete" in kinds else ("MultiDiscrete", space.nvec)
        )
        start = _short(getattr(space, "start", 0))
        return {"type": kind, **common, "n": _short(sizes), "start": start}
    raise InputError(
        f"No algorithm works with {space} as the space of the {name}. Wrap the environment so "
        "that it is a Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of these."
    )


def _short(values: Any) -> Any:
    """One number if all are equal, as an image's bounds are."""
    array = np.asarray(values)
    return array.flat[0].item() if array.size and (array == array.flat[0]).all() else array.tolist()


def build(described: Mapping[str, Any]) -> gym.Space[Any]:
    def full(key: str) -> Array:
        return np.full(described["shape"], described[key], described["dtype"])

    match described["type"]:
        case "Dict":
            return gym.Dict([(key, build(part)) for key, part in described["spaces"]])
        case "Tuple":
            return gym.Tuple(map(build, described["spaces"]))
        case "MultiBinary":
            shape = described["shape"]
            return gym.MultiBinary(shape[0] if len(shape) == 1 else shape)
        case "Box":
            return gym.Box(full("low"), full("high"), dtype=described["dtype"])
        case "MultiDiscrete":
            return gym.MultiDiscrete(full("n"), described["dtype"], start=full("start"))
        case _:
            return gym.Discrete(described["n"], start=described["start"], dtype=described["dtype"])
