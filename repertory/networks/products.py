"""Large matrix products by oneDNN, on the processors where torch's own choice is slow.

Torch gives products of floats to MKL, which leaves AVX-512 unused on AMD's processors and takes
twice as long there. The choice is by rule and not by trial, so that lockstep runs repeat.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch
from torch import Tensor

from repertory.system.machine import is_amd

# Below these, oneDNN's higher cost for each call outweighs its speed.
_LEAST_SIDE = 128
_LEAST_MULTIPLICATIONS = 2**22

_is_allowed = ContextVar("onednn", default=False)


@contextmanager
def allowing_onednn() -> Iterator[None]:
    """For code that is not being exported."""
    token = _is_allowed.set(is_suited())
    try:
        yield
    finally:
        _is_allowed.reset(token)


@cache
def is_suited() -> bool:
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return has_avx512 and is_amd() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def is_large(x: Tensor, inputs: int, outputs: int) -> bool:
    """Whether oneDNN gets the product of this batch and a matrix of this size."""
    return (
        min(inputs, outputs) >= _LEAST_SIDE
        and _is_allowed.get()
        and len(x) * inputs * outputs >= _LEAST_MULTIPLICATIONS
        and x.is_cpu
        and x.dtype == torch.float32
        and not torch._C._are_functorch_transforms_active()
    )


def affine(bias: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """Like `torch.addmm`, with a bias of [1, outputs]."""
    if not is_large(x, *weight.shape):
        return torch.addmm(bias, x, weight)
    result: Tensor = _Affine.apply(bias, x, weight)  # type: ignore[no-untyped-call]
    return result


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, bias: Tensor, x: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(x, weight)
        return _product(x, weight, bias[0])

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = context.saved_tensors
        for_bias, for_x, for_weight = context.needs_input_grad
        # A gradient penalty differentiates these products too, and oneDNN's have no derivative.
        product: Callable[..., Tensor] = torch.mm if torch.is_grad_enabled() else _product
        return (
            slope.sum(0, keepdim=True) if for_bias else None,
            product(slope, weight.T) if for_x else None,
            product(x.T, slope) if for_weight else None,
        )


def _product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    result: Tensor = torch.ops.mkldnn._linear_pointwise.default(left, right.T, bias, "none", [], "")
    return result
