"""Turns the torch tensors that a user's code returns into arrays, without importing torch."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_tensor(value: Any) -> bool:
    """Where nothing has imported torch, nothing is a tensor."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def to_host(value: Any) -> Any:
    """Converts tensors, also within containers. An array may share a CPU tensor's memory."""
    if is_tensor(value):
        value = value.detach().cpu()
        is_unknown_to_numpy = value.dtype is sys.modules["torch"].bfloat16
        return (value.float() if is_unknown_to_numpy else value).numpy()[()]
    if isinstance(value, Mapping):
        return {key: to_host(part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(map(to_host, value))
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        return [to_host(part) for part in value]
    return value


def as_array(value: Any) -> NDArray[Any]:
    try:
        return np.asarray(value)
    except (RuntimeError, TypeError):  # It holds a tensor that has a gradient, or is on a GPU.
        return np.asarray(to_host(value))
