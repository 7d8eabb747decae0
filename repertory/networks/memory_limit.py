"""Refuses networks that are too large, before their memory is taken."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from repertory.errors import InputError

_TAKE_SIZES = (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn)


class MemoryLimit(TorchFunctionMode):
    """Counts the tensors that are made within it.

    Building on the meta device would be simpler, but a user's module may need real values.
    """

    def __init__(self, most_bytes: int, refusal: str) -> None:
        super().__init__()
        self._left = most_bytes
        self._refusal = refusal

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        self._left -= _bytes_made(func, args, kwargs)
        if self._left < 0:
            raise InputError(self._refusal)
        return func(*args, **kwargs)


def _bytes_made(func: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> int:
    if func is torch.Tensor.repeat:
        return int(args[0].nbytes) * _product(args[1:])
    if func in _TAKE_SIZES:
        return (kwargs.get("dtype") or torch.float32).itemsize * _product(args)
    return 0


def _product(sizes: Sequence[Any]) -> int:
    """torch takes sizes one by one, or as one sequence."""
    return math.prod(map(int, sizes[0] if sizes and isinstance(sizes[0], Sequence) else sizes))
