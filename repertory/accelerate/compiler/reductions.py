"""Kernels that go along rows: sums, extremes, softmax and layer normalisation."""

import math
from typing import Any

from repertory.accelerate.compiler.loops import Body, Each, Kernels, Loop, Rule, View, are_float32


def _total(name: str, result: View, /, self: View, dim: Any = None, **given: Any) -> Kernels:
    if not self.shape or given.get("ord", 2) != 2 or given.get("dtype"):
        return
    axes, out = _reduced(self, dim, result)
    count = math.prod(self.shape[axis] for axis in axes)
    term, answer = {
        "sum": ("{x}", "total"),
        "mean": ("{x}", f"total / {count}"),
        "linalg_vector_norm": ("{x} * {x}", "__builtin_sqrt(total)"),
    }[name]
    adding = Each(f"total += {term};", "+:total")
    body: Body = ["Total total = 0;", adding, f"put({{out.place}}, {answer});"]
    yield Loop(body, {"x": self}, {"out": out}, axes)


def _extreme(name: str, result: View, /, self: View, dim: Any, **given: Any) -> Kernels:
    if not self.shape or dim is None:
        return
    axes, out = _reduced(self, dim, result)
    first = self.restrided(out.shape, self.strides)
    order = "{x}, best" if name.endswith("max") else "-{x}, -best"
    body: Body = [
        "T best = {first};",
        "int64_t at = 0;",
        Each(f"if (is_above({order})) best = {{x}}, at = j0;"),
        "put({out.place}, at);" if name.startswith("arg") else "put({out.place}, best);",
    ]
    yield Loop(body, {"x": self, "first": first}, {"out": out}, axes, is_ordered=True)


def _reduced(tensor: View, dim: Any, result: View) -> tuple[list[int], View]:
    """The axes that `dim` stands for, and the result with those kept."""
    rank = len(tensor.shape)
    axes = sorted(axis % rank for axis in ([dim] if isinstance(dim, int) else dim or range(rank)))
    return axes, result if len(result.shape) == rank else result.unsqueezed(*axes)


def _top(_: str, result: list[View], /, self: View, k: int, dim: int, **given: Any) -> Kernels:
    """By insertion, which is quick for a few."""
    if not (given["largest"] and k <= 4 and self.shape and are_float32(self)):
        return
    axis = dim % len(self.shape)
    values, indices = result
    body: Body = [
        f"T best[{k + 1}]; int64_t at[{k + 1}];",
        Each(f"insert({{x}}, j0, best, at, {k});"),
        f"for (int n = 0; n < {k}; n++) (&{{value.place}})[n * {values.strides[axis]}] = best[n];",
        f"for (int n = 0; n < {k}; n++) (&{{index.place}})[n * {indices.strides[axis]}] = at[n];",
    ]
    writes = {"value": values.narrowed(axis, 0, 1), "index": indices.narrowed(axis, 0, 1)}
    yield Loop(body, {"x": self}, writes, [axis], is_ordered=True)


_TOP: Body = ["T top = -INFINITE, total = 0;", Each("top = {x} > top ? {x} : top;", "max:top")]
_ALONG_ROWS: dict[str, Body] = {
    "softmax": [
        *_TOP,
        Each("total += {out.place} = exp_of({x} - top);", "+:total"),
        Each("{out.place} *= 1 / total;"),
    ],
    "log_softmax": [
        *_TOP,
        Each("total += exp_of({x} - top);", "+:total"),
        "total = log_of(total);",
        Each("{out.place} = {x} - top - total;"),
    ],
    "softmax_backward_data": [
        "T total = 0;",
        Each("total += {grad_output} * {output};", "+:total"),
        Each("{out.place} = {output} * ({grad_output} - total);"),
    ],
    "log_softmax_backward_data": [
        "T total = 0;",
        Each("total += {grad_output};", "+:total"),
        Each("{out.place} = {grad_output} - exp_of({output}) * total;"),
    ],
}


def _softmax(name: str, result: View, /, dim: int, **given: Any) -> Kernels:
    reads = {"x" if n == "self" else n: v for n, v in given.items() if isinstance(v, View)}
    if result.shape and are_float32(result):
        yield Loop(_ALONG_ROWS[name], reads, {"out": result}, [dim % len(result.shape)])


def _layer_norm(_: str, result: list[View], /, input: View, eps: float, **given: Any) -> Kernels:
    if given["weight"] or given["bias"] or len(given["normalized_shape"]) > 1:
        return
    size = input.shape[-1]
    body: Body = [
        "T mean = 0, squares = 0;",
        Each("mean += {x};", "+:mean"),
        f"mean /= {size};",
        Each("squares += ({x} - mean) * ({x} - mean);", "+:squares"),
        f"T scale = 1 / root(squares / {size} + {{epsilon}});",
        Each("put({out.place}, ({x} - mean) * scale);"),
        "put({mean.place}, mean), put({scale.place}, scale);",
    ]
    writes = dict(zip(("out", "mean", "scale"), result, strict=True))
    yield Loop(body, {"x": input, "epsilon": eps}, writes, [len(input.shape) - 1])


def _layer_norm_slope(_: str, result: list[Any], /, input: View, **given: Any) -> Kernels:
    if given["weight"] or given["bias"] or len(given["normalized_shape"]) > 1 or not result[0]:
        return
    size, unit = input.shape[-1], "({x} - {mean}) * {scale}"
    body: Body = [
        "T total = 0, along = 0;",
        Each(f"total += {{slope}}, along += {{slope}} * {unit};", "+:total, along"),
        f"total /= {size}, along /= {size};",
        Each(f"put({{out.place}}, {{scale}} * ({{slope}} - total - along * {unit}));"),
    ]
    reads = {"slope": given["grad_out"], "x": input, "mean": given["mean"], "scale": given["rstd"]}
    yield Loop(body, reads, {"out": result[0]}, [len(input.shape) - 1])


RULES: dict[str, Rule] = {
    **dict.fromkeys(("sum", "mean", "linalg_vector_norm"), _total),
    **dict.fromkeys(("amax", "amin", "argmax", "argmin"), _extreme),
    "topk": _top,
    **dict.fromkeys(_ALONG_ROWS, _softmax),
    "native_layer_norm": _layer_norm,
    "native_layer_norm_backward": _layer_norm_slope,
}
