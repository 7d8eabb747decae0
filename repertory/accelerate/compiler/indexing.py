"""Kernels that move elements: joining, padding, and looking up by index."""

from collections.abc import Sequence
from typing import Any

import torch

from repertory.accelerate.compiler.elementwise import COPY, FILL, elementwise
from repertory.accelerate.compiler.loops import Body, Each, Kernels, Loop, Rule, View, are_float32


def _join(name: str, result: View, /, tensors: list[View], dim: int, **given: Any) -> Kernels:
    axis, start = dim % len(result.shape), 0
    for tensor in tensors:
        part = tensor.unsqueezed(axis) if name == "stack" else tensor
        yield from elementwise(COPY, result.narrowed(axis, start, part.shape[axis]), self=part)
        start += part.shape[axis]


def _pad(_: str, result: View, /, self: View, pad: Sequence[int], value: float) -> Kernels:
    if min(pad, default=0) >= 0:
        yield from elementwise(FILL, result, value=value)
        for axis, before in enumerate(pad[::2], start=1):
            result = result.narrowed(-axis, before, self.shape[-axis])
        yield from elementwise(COPY, result, self=self)


def _embed(name: str, result: View, /, grad_output: View, dim: int, **given: Any) -> Kernels:
    axis = dim % len(result.shape)
    part = grad_output.unsqueezed(axis) if name == "select_backward" else grad_output
    start = range(result.shape[axis])[given.get("start", given.get("index")) :].start
    if given.get("step", 1) == 1:
        yield from elementwise("0", result)
        yield from elementwise(COPY, result.narrowed(axis, start, part.shape[axis]), self=part)


def _looked_up(result: View, table: View, indices: dict[int, View], is_gather: bool) -> Kernels:
    """Each index moves along that axis of the table. Plain indexing drops those axes, and may
    count from their ends.
    """
    reads: dict[str, View] = {}
    check, steps = "checked" if is_gather else "wrapped", []
    for axis, index in indices.items():
        name = f"index{axis}"
        reads[name] = index
        steps.append(
            f"{check}({{{name}.place}}, {table.shape[axis]}, fault) * {table.strides[axis]}"
        )
    kept = [a for a in range(len(table.shape)) if a not in indices or is_gather]
    strides = [0 if axis in indices else table.strides[axis] for axis in kept]
    start = table.restrided(result.shape[len(result.shape) - len(kept) :], strides)
    # Along the last axes, where no index changes, whole rows are copied.
    spread = [index.expanded(result.shape).strides for index in indices.values()]
    row = [a for a in range(len(result.shape)) if not any(any(each[a:]) for each in spread)]
    copy = "{out.place} = (&{start.place})[at];"
    body: Body = [f"int64_t at = {' + '.join(steps)};", Each(copy) if row else copy]
    yield Loop(body, {"start": start, **reads}, {"out": result}, row, is_ordered=True)


def _gather(name: str, result: View, /, self: View, dim: int, index: View, **given: Any) -> Kernels:
    if (rank := len(self.shape)) and index.shape:
        axis = dim % rank
        if name == "index_select":
            index = index.unsqueezed(*range(len(index.shape), len(index.shape) + rank - axis - 1))
        yield from _looked_up(result, self, {axis: index}, is_gather=True)


def _index(_: str, result: View, /, self: View, indices: list[View]) -> Kernels:
    if all(index and index.dtype == torch.int64 for index in indices):
        rest = len(self.shape) - len(indices)
        spread = [i.unsqueezed(*range(len(i.shape), len(i.shape) + rest)) for i in indices]
        yield from _looked_up(result, self, dict(enumerate(spread)), is_gather=False)


def _scatter(_: str, result: View, /, self: View, dim: int, index: View, src: View) -> Kernels:
    if not (self.shape and index.shape and are_float32(result)):
        return
    axis = dim % len(self.shape)
    yield from elementwise(COPY, result, self=self)
    start = result.restrided(index.shape, result.strides).narrowed(axis, 0, 1)
    at = f"checked({{index.place}}, {result.shape[axis]}, fault) * {result.strides[axis]}"
    reads = {"index": index, "x": src.restrided(index.shape, src.strides)}
    adding = Each(f"(&{{start.place}})[{at}] += {{x}};")
    yield Loop([adding], reads, {"start": start}, [axis], is_ordered=True)


RULES: dict[str, Rule] = {
    **dict.fromkeys(("cat", "stack"), _join),
    "constant_pad_nd": _pad,
    **dict.fromkeys(("slice_backward", "select_backward"), _embed),
    **dict.fromkeys(("gather", "index_select"), _gather),
    "index": _index,
    "scatter_add": _scatter,
}
