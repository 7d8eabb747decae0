"""How large matrix products and convolutions are computed in an update.

Torch gives products of floats to MKL, which leaves AVX-512 unused on AMD's processors. From Zen 5
on, it then takes twice as long as oneDNN. In bfloat16, only the factors and the result are
rounded: weights, sums within a product and all else stay float32. Fixed rules decide, and not
trials, so that lockstep runs repeat.

The sizes below were measured on CPUs. On a GPU, a small product costs mostly its launch, and
rounding or one product for each member would add launches. So there only convolutions are rounded.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch
from torch import Tensor

from repertory.system.machine import is_amd, processor_features

# Below these, oneDNN's higher cost for each call outweighs its speed.
_LEAST_SIDE = 128
_LEAST_MULTIPLICATIONS = 2**22
# Below this, rounding the factors costs what the product gains.
_LEAST_BFLOAT16_SIDE = 256

_uses_onednn = ContextVar("onednn", default=False)
_uses_bfloat16 = ContextVar("bfloat16", default=False)


@contextmanager
def accelerated(onednn: bool, bfloat16: bool) -> Iterator[None]:
    """Has layers use these within it. Acting and exporting are outside, and stay with torch."""
    tokens = _uses_onednn.set(onednn), _uses_bfloat16.set(bfloat16)
    try:
        yield
    finally:
        for token in tokens:
            token.var.reset(token)


@cache
def is_onednn_faster() -> bool:
    """Zen 4, which lacks this flag, runs AVX-512 at half its width, and so gains nothing."""
    has_full_width = "avx512_vp2intersect" in processor_features()
    return has_full_width and is_amd() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device has instructions for bfloat16."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return "avx512_bf16" in processor_features()


def convolution_dtype() -> torch.dtype:
    return torch.bfloat16 if _uses_bfloat16.get() else torch.float32


def multiplied(product: Callable[..., Tensor], *factors: Tensor, dtype: torch.dtype) -> Tensor:
    """The product, with its factors and its result rounded to `dtype`.

    Where the hardware lacks bfloat16, torch's emulation takes ten times as long as float32 does.
    """
    rounded = [factor.to(dtype) for factor in factors]
    if dtype == torch.float32 or has_bfloat16(factors[0].device):
        return product(*rounded)
    return product(*(factor.float() for factor in rounded)).to(dtype)


def is_large(x: Tensor, inputs: int, outputs: int) -> bool:
    """Whether `affine` has a faster way for this batch and a matrix of this size."""
    return (
        min(inputs, outputs) >= _LEAST_SIDE
        and x.is_cpu
        and (_is_rounded(inputs, outputs) or _uses_onednn.get())
        and len(x) * inputs * outputs >= _LEAST_MULTIPLICATIONS
        and x.dtype == torch.float32
        and not torch._C._are_functorch_transforms_active()
    )


def affine(bias: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """Like `torch.addmm`, with a bias of [1, outputs]."""
    if not is_large(x, *weight.shape):
        return torch.addmm(bias, x, weight)
    if _is_rounded(*weight.shape):
        return multiplied(torch.mm, x, weight, dtype=torch.bfloat16) + bias
    result: Tensor = _Affine.apply(bias, x, weight)  # type: ignore[no-untyped-call]
    return result


def _is_rounded(inputs: int, outputs: int) -> bool:
    return _uses_bfloat16.get() and min(inputs, outputs) >= _LEAST_BFLOAT16_SIDE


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
