"""Writes a loop over tensors as C++. Its shapes, strides and constants are part of the text."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch

TYPES = {
    torch.float32: "float",
    torch.bfloat16: "BFloat16",
    torch.int64: "int64_t",
    torch.int32: "int32_t",
    torch.uint8: "uint8_t",
    torch.bool: "Bool",
}
_VECTOR = 16
_SHORT_AXIS = 4
"""No longer than this, as an image's channels are, it is unrolled within the next one."""
_LONG_SUM = 2**12
"""A sum of more terms is kept in double precision."""
_LEAST_SHARED = 2**13
"""Elements. With fewer, a meeting of the threads costs more than the loop."""


@dataclass(frozen=True)
class View:
    """A part of one of an operation's tensors, which `place` counts in the order of mention."""

    place: int
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    def restrided(self, shape: Sequence[int], strides: Sequence[int], by: int = 0) -> "View":
        return View(self.place, self.dtype, (*shape,), (*strides,), self.offset + by)

    def narrowed(self, axis: int, start: int, length: int) -> "View":
        shape = [*self.shape]
        shape[axis] = length
        return self.restrided(shape, self.strides, start * self.strides[axis])

    def unsqueezed(self, *axes: int) -> "View":
        """The axes are counted in the result, and rise."""
        shape, strides = [*self.shape], [*self.strides]
        for axis in axes:
            shape.insert(axis, 1)
            strides.insert(axis, 0)
        return self.restrided(shape, strides)

    def expanded(self, shape: Sequence[int]) -> "View":
        own = zip(self.shape, self.strides, strict=True)
        strides = [stride if size > 1 else 0 for size, stride in own]
        return self.restrided(shape, [0] * (len(shape) - len(strides)) + strides)


class Call(NamedTuple):
    """A kernel, which gets the addresses of its operands and then the numbers."""

    source: str | None
    """All that follows the kernel's name. None stands for the product of matrices."""
    operands: tuple[View, ...]
    written: tuple[View, ...]
    is_shared: bool
    """Whether threads should share its work."""
    numbers: tuple[int, ...] = ()
    loop: "Loop | None" = None


@dataclass(frozen=True)
class Each:
    """A statement for each element of a row. `reduces` is a clause of OpenMP, such as `+:total`."""

    statement: str
    reduces: str = ""


Body = Sequence[str | Each]


@dataclass(frozen=True)
class Loop:
    """Runs the `body` for each element, or with `row_axes` for each row.

    In the body, `{name}` is an operand's value, and `{name.place}` is where it is stored. Values
    have the type `T`, which is `float` if any tensor holds floats. `Total` is the type for a sum,
    and `j0` counts along the first of the row's axes.
    """

    body: Body
    reads: Mapping[str, Any]
    """Views, which are broadcast, and numbers."""
    writes: Mapping[str, View]
    row_axes: Sequence[int] = ()
    is_ordered: bool = False
    """Its turns depend on each other in a way that no clause states."""
    formula: str = ""
    """If the body only stores one value in `out`, that value."""

    @classmethod
    def of(cls, formula: str, reads: Mapping[str, Any], out: View) -> Self:
        return cls([f"put({{out.place}}, {formula});"], reads, {"out": out}, formula=formula)

    def call(self) -> Call:
        given = {**self.writes, **self.reads}
        shape = _broadcast([view.shape for view in given.values() if isinstance(view, View)])
        views = {name: v.expanded(shape) for name, v in given.items() if isinstance(v, View)}
        axes = [_Axis(size, [v.strides[a] for v in views.values()]) for a, size in enumerate(shape)]
        row = [axes[axis] for axis in self.row_axes]
        single = [_Axis(1, [0] * len(views))]
        outer = _merged([axis for a, axis in enumerate(axes) if a not in self.row_axes]) or single
        row = row and (_merged(row) or single)
        body = self.body
        if self.formula and len(outer) > 1 and outer[-1].size <= _SHORT_AXIS:
            row, body = [outer.pop()], [Each(line) for line in body if isinstance(line, str)]
        names = [f"i{n}" for n in range(len(outer))] + [f"j{n}" for n in range(len(row))]

        is_float = any(view.dtype.is_floating_point for view in views.values())
        if all(view.dtype == torch.bool for view in self.writes.values()):  # As in `count < 0.5`.
            is_float |= any(isinstance(value, float) for value in given.values())
        is_long = math.prod(axis.size for axis in row) > _LONG_SUM
        lines = [
            f"typedef {'float' if is_float else 'int64_t'} T;",
            f"typedef {'double' if is_float and is_long else 'T'} Total;",
            "int fault = 0;",
        ]
        fields = {name: literal(value) for name, value in given.items() if name not in views}
        operands: dict[str, _Operand] = {}
        for n, (name, view) in enumerate(views.items()):
            steps = [(i, axis.strides[n]) for i, axis in zip(names, outer + row, strict=True)]
            index = " + ".join(f"{i} * {stride}" for i, stride in steps if stride)
            lines.append(f"auto* p{n} = ({TYPES[view.dtype]}*)arguments[{n}];")
            operands[name] = _Operand(f"p{n}[{index or 0}]")
            if not index and name not in self.writes:  # So that what follows from it is hoisted.
                lines.append(f"const T x{n} = {operands[name]};")
                operands[name] = _Operand(f"p{n}[0]", f"x{n}")

        # The vector runs along the axis in which the elements are neighbours.
        is_along_row = bool(self.row_axes) and (outer[-1].size == 1 or max(outer[-1].strides) > 1)
        lines += _outer_loops(outer, is_vector=not (is_along_row or self.is_ordered))
        for line in body:
            if isinstance(line, Each):
                lines += _row_loops(row, line.reduces, is_along_row and not self.is_ordered)
            text = line.statement if isinstance(line, Each) else line
            lines.append(text.format(**fields, **operands))
        lines += ["}}", "return fault;"]
        source = "(const int64_t* arguments, int64_t part, int64_t parts) {\n"
        is_shared = math.prod(shape) >= _LEAST_SHARED and outer[0].size > 1
        written = (*self.writes.values(),)
        return Call(
            source + "\n".join(lines) + "\n}", (*views.values(),), written, is_shared, (), self
        )


Kernels = Iterator[Loop | Call]
Rule = Callable[..., Kernels]
"""It gets an operation's name, result and arguments, and yields nothing to decline."""


def are_float32(*views: View | None) -> bool:
    return all(view is None or view.dtype == torch.float32 for view in views)


class _Axis(NamedTuple):
    size: int
    strides: list[int]
    """For each operand."""

    def joined(self, inner: Self) -> "_Axis | None":
        fits = self.strides == [stride * inner.size for stride in inner.strides]
        return _Axis(self.size * inner.size, inner.strides) if fits else None


@dataclass(frozen=True)
class _Operand:
    place: str
    value: str = ""

    def __str__(self) -> str:
        return self.value or f"get<T>({self.place})"


def _broadcast(shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
    """It has at least one axis."""
    rank = max(1, *map(len, shapes))
    return (*map(max, zip(*((1,) * (rank - len(s)) + s for s in shapes), strict=True)),)


def _merged(axes: list[_Axis]) -> list[_Axis]:
    """As few axes as will do, in the order of the first operand's memory."""
    merged: list[_Axis] = []
    for axis in sorted((a for a in axes if a.size > 1), key=lambda a: a.strides, reverse=True):
        if merged and (joined := merged[-1].joined(axis)):
            merged[-1] = joined
        else:
            merged.append(axis)
    return merged


def _outer_loops(axes: list[_Axis], is_vector: bool) -> list[str]:
    """The parts share all axes but the last, or the only one in whole vectors."""
    *slow, last = axes
    pragma = ["#pragma omp simd"] if is_vector else []
    if not slow:
        unit = _VECTOR if is_vector else 1
        count = math.ceil(last.size / unit)
        return [
            f"{{ int64_t first = {count} * part / parts * {unit};",
            f"int64_t end = minimum<int64_t>({count} * (part + 1) / parts * {unit}, {last.size});",
            *pragma,
            "for (int64_t i0 = first; i0 < end; i0++) {",
        ]
    count = left = math.prod(axis.size for axis in slow)
    lines = [f"for (uint64_t i = {count} * part / parts; i < {count} * (part + 1) / parts; i++) {{"]
    for n, axis in enumerate(slow):
        left //= axis.size
        lines.append(f"int64_t i{n} = i / {left} % {axis.size};")
    return [*lines, *pragma, _counting(f"i{len(slow)}", last.size) + " {"]


def _row_loops(axes: list[_Axis], reduces: str, is_vector: bool) -> list[str]:
    lines = [_counting(f"j{n}", axis.size) for n, axis in enumerate(axes)]
    if is_vector:
        lines.insert(-1, "#pragma omp simd" + (f" reduction({reduces})" if reduces else ""))
    return lines


def _counting(name: str, size: int) -> str:
    return f"for (int64_t {name} = 0; {name} < {size}; {name}++)"


def literal(value: float) -> str:
    if math.isnan(value):
        return "T(NOT_A_NUMBER)"
    if math.isinf(value):
        return "T(INFINITE)" if value > 0 else "T(-INFINITE)"
    return f"T({value + 0!r})"
