"""Describes products of matrices, and convolutions as such products, to products.cpp."""

import math
from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

from repertory.accelerate.compiler.loops import (
    Body,
    Call,
    Each,
    Kernels,
    Loop,
    Rule,
    View,
    are_float32,
)

_LEAST_SHARED = 2**19
"""Multiplications. With fewer, a meeting of the threads costs more than it saves."""
_WRITING = 16
"""Writing an element of a product takes as long as so many multiplications."""
_VECTOR = 16
_MOST_GROUPS = 16

Digits = Sequence[tuple[int, int]]
"""An index of up to three digits, each as its size and its stride."""


class _Addend(IntEnum):
    NOTHING = 0
    BIAS = 1
    OUT = 2


class _Matrix(NamedTuple):
    start: View
    rows: Digits
    columns: Digits
    member: int = 0
    """The stride from one member's matrix to the next."""

    @property
    def transposed(self) -> "_Matrix":
        return self._replace(rows=self.columns, columns=self.rows)

    @property
    def numbers(self) -> list[int]:
        numbers = [self.member]
        for digits in (self.rows, self.columns):
            sizes, strides = zip(*[(1, 0)] * (3 - len(digits)), *digits, strict=True)
            numbers += [*sizes, *strides]
        return numbers


def _matrix_product(
    _: str, result: View, /, beta: float = 1, alpha: float = 1, **given: View
) -> Kernels:
    if alpha == beta == 1 and all(isinstance(view, View) for view in given.values()):
        *bias, left, right = given.values()
        yield from _multiply(result, left, right, *bias)


def _linear(_: str, result: View, /, X: View, W: View, B: View | None, **given: Any) -> Kernels:
    if given["attr"] == "none" and len(X.shape) == 2:
        yield from _multiply(result, X, W.restrided(W.shape[::-1], W.strides[::-1]), B)


def _convolve(
    _: str, result: View, /, input: View, weight: View, bias: View | None, **given: Any
) -> Kernels:
    if _is_simple(input, weight, **given) and _has_channels_last(result):
        patches = _patches(input, weight, result, given["stride"])
        filters = _Matrix(weight, _digits(weight, 1, 2, 3), _digits(weight, 0))
        taps = patches._replace(columns=[(weight.shape[a], input.strides[a]) for a in (1, 2, 3)])
        if bias is None or bias.strides == (1,):
            yield _product(_pixels(result), taps, filters, bias=bias)


def _convolution_slopes(
    _: str, result: list[Any], /, grad_output: View, input: View, weight: View, **given: Any
) -> Kernels:
    for_input, for_weight, for_bias = result
    images = [image for image in (grad_output, input, for_input, for_weight) if image]
    if not (_is_simple(input, weight, **given) and all(map(_has_channels_last, images))):
        return
    patches, slopes = _patches(input, weight, grad_output, given["stride"]), _pixels(grad_output)
    (height, down), (run, _step) = patches.columns
    if run % _VECTOR:
        return
    if for_input:  # Each patch adds to its pixels. Groups of whole images never overlap.
        groups = math.gcd(input.shape[0], _MOST_GROUPS)
        size = input.shape[0] // groups
        out = patches._replace(start=for_input, member=size * input.strides[0])
        out = out._replace(rows=[(size, input.strides[0]), *out.rows[1:]])
        pixels = _count(out.rows)
        left = slopes._replace(rows=[(pixels, weight.shape[0])], member=pixels * weight.shape[0])
        filters = _Matrix(weight, _digits(weight, 0), _digits(weight, 2, 3, 1))
        yield Loop(["{out.place} = 0;"], {}, {"out": for_input})
        yield _product(out, left, filters, groups, adds=True)
    if for_weight:  # Threads share the filters' rows, so that none packs another's patches.
        groups = height if height % 2 else 2
        size = height // groups
        out = _Matrix(for_weight, [(weight.shape[0], height * run)], [(size * run, 1)], size * run)
        right = patches._replace(columns=[(size, down), (run, 1)], member=size * down)
        yield _product(out, slopes.transposed, right, groups)
    if for_bias:
        body: Body = ["Total sum = 0;", Each("sum += {slope};", "+:sum"), "{out.place} = sum;"]
        yield Loop(body, {"slope": grad_output}, {"out": for_bias.unsqueezed(0, 2, 3)}, [0, 2, 3])


def gated(product: Call, out: int, gate: int) -> Call:
    """The product into the tensor at the place `out`, with 0 where `gate`'s is not positive."""
    left, right, bias, old, _ = product.operands
    new = replace(old, place=out)
    operands = (left, right, new if bias == old else bias, new, replace(old, place=gate))
    numbers = (*product.numbers[:-1], True)
    return product._replace(operands=operands, written=(new,), numbers=numbers)


def _multiply(out: View, left: View, right: View, bias: View | None = None) -> Kernels:
    if not are_float32(out, left, right, bias):
        return
    members = out.shape[0] if len(out.shape) == 3 else 1
    views = [view.expanded((members, *view.shape[-2:])) for view in (out, left, right)]
    out, left, right = views
    bias = bias and bias.expanded(out.shape)
    if 1 in out.shape[1:]:  # A tile would be nearly empty.
        reads = {"left": left.unsqueezed(3), "right": right.unsqueezed(1)}
        adding = Each("total += {left} * {right};", "+:total")
        body: Body = ["T total = 0;", adding, "{out.place} = total + {bias};"]
        addend = {"bias": bias.unsqueezed(2) if bias else 0}
        yield Loop(body, {**reads, **addend}, {"out": out.unsqueezed(2)}, [2])
    elif out.strides[2] == 1:
        a, b, c = (_Matrix(x, _digits(x, 1), _digits(x, 2), x.strides[0]) for x in views)
        is_row = bias is None or bias.strides[1:] == (0, 1)
        yield _product(a, b, c, members, bias if is_row else None)
        if not is_row:
            yield Loop.of("{product} + {bias}", {"product": out, "bias": bias}, out)


def _product(
    out: _Matrix,
    left: _Matrix,
    right: _Matrix,
    members: int = 1,
    bias: View | None = None,
    adds: bool = False,
) -> Call:
    rows, columns, depth = _count(out.rows), _count(out.columns), _count(left.columns)
    addend = _Addend.OUT if adds else _Addend.BIAS if bias else _Addend.NOTHING
    numbers = [*left.numbers, *right.numbers, *out.numbers, members, rows, columns, depth]
    numbers += [bias.strides[0] if bias else 0, int(addend), False]
    operands = (left.start, right.start, bias or out.start, out.start, out.start)
    is_shared = members * rows * columns * (depth + _WRITING) >= _LEAST_SHARED
    return Call(None, operands, (out.start,), is_shared, (*numbers,))


def _is_simple(input: View, weight: View, **given: Any) -> bool:
    is_plain = given["groups"] == 1 and not given["transposed"] and len(given["stride"]) == 2
    is_whole = set(given["padding"]) == {0} and set(given["dilation"]) == {1}
    return is_plain and is_whole and are_float32(input, weight)


def _has_channels_last(image: View) -> bool:
    """With no gaps."""
    _, channels, height, width = image.shape
    dense = image.restrided(image.shape, (height * width * channels, 1, width * channels, channels))
    return image.expanded(image.shape) == dense.expanded(image.shape)


def _pixels(image: View) -> _Matrix:
    """A row for each pixel of a batch that `_has_channels_last`."""
    count, channels, height, width = image.shape
    return _Matrix(image, [(count * height * width, channels)], [(channels, 1)])


def _patches(input: View, weight: View, output: View, stride: Sequence[int]) -> _Matrix:
    """A row for each pixel of the output. The columns hold if the input `_has_channels_last`."""
    each, _, down, along = input.strides
    count, _, height, width = output.shape
    rows = [(count, each), (height, stride[0] * down), (width, stride[1] * along)]
    return _Matrix(input, rows, [(weight.shape[2], down), (weight.shape[3] * weight.shape[1], 1)])


def _digits(view: View, *axes: int) -> Digits:
    """Neighbours that count on evenly are one digit."""
    digits: list[tuple[int, int]] = []
    for axis in axes:
        size, stride = view.shape[axis], view.strides[axis]
        if digits and digits[-1][1] == size * stride:
            size *= digits.pop()[0]
        digits.append((size, stride))
    return digits


def _count(digits: Digits) -> int:
    return math.prod(size for size, _ in digits)


RULES: dict[str, Rule] = {
    **dict.fromkeys(("mm", "bmm", "addmm", "baddbmm"), _matrix_product),
    "linear_pointwise": _linear,
    "convolution": _convolve,
    "convolution_backward": _convolution_slopes,
}
