"""The kernels that do each of torch's operations. One that is not here stays with torch."""

import math
from collections.abc import Callable, Sequence
from string import Formatter
from typing import Any

import torch

from repertory.accelerate.compiler import matrices
from repertory.accelerate.compiler.loops import TYPES, Call, Each, Kernels, Loop, View, are_float32

_SLOPE = "{grad_output} * "
_COPY = "{self}"
_FILL = "{value}"
# In the names of torch's schemas. The forms that work in place are found under the same name.
_ELEMENTWISE = {
    "add": "{self} + {alpha} * {other}",
    "sub": "{self} - {alpha} * {other}",
    "rsub": "{other} - {alpha} * {self}",
    "mul": "{self} * {other}",
    "div": "{self} / {other}",
    "addcmul": "{self} + {value} * {tensor1} * {tensor2}",
    "lerp": "lerp({self}, {end}, {weight})",
    "neg": "-{self}",
    "abs": "absolute({self})",
    "sign": "sign({self})",
    "sgn": "sign({self})",
    "reciprocal": "1 / {self}",
    "sqrt": "root({self})",
    "rsqrt": "1 / root({self})",
    "exp": "exp_of({self})",
    "log": "log_of({self})",
    "log1p": "log1p_of({self})",
    "maximum": "maximum({self}, {other})",
    "minimum": "minimum({self}, {other})",
    "eq": "{self} == {other}",
    "ne": "{self} != {other}",
    "lt": "{self} < {other}",
    "le": "{self} <= {other}",
    "gt": "{self} > {other}",
    "ge": "{self} >= {other}",
    "logical_and": "({self} != 0) & ({other} != 0)",
    "logical_or": "({self} != 0) | ({other} != 0)",
    "bitwise_and": "{self} & {other}",
    "bitwise_or": "{self} | {other}",
    "where": "choose({condition} != 0, {self}, {other})",
    "masked_fill": "choose({mask} != 0, {value}, {self})",
    "relu": "maximum({self}, T(0))",
    "threshold_backward": "choose({self} <= {threshold}, T(0), {grad_output})",
    "tanh": "tanh_of({self})",
    "tanh_backward": _SLOPE + "(1 - {output} * {output})",
    "sigmoid": "sigmoid_of({self})",
    "sigmoid_backward": _SLOPE + "{output} * (1 - {output})",
    "silu": "{self} * sigmoid_of({self})",
    "silu_backward": _SLOPE + "sigmoid_of({self}) * (1 + {self} * (1 - sigmoid_of({self})))",
    "elu": "{scale} * choose({self} > 0, {self}, {alpha} * expm1_of({input_scale} * {self}))",
    "softplus": "choose({beta} * {self} > {threshold}, {self}, "
    "log1p_of(exp_of({beta} * {self})) / {beta})",
    "softplus_backward": _SLOPE
    + "choose({beta} * {self} > {threshold}, T(1), sigmoid_of({beta} * {self}))",
    "clone": _COPY,
    "to_copy": _COPY,
    "copy": "{src}",
    "fill": _FILL,
    "scalar_tensor": "{s}",
    **dict.fromkeys(("full", "full_like", "new_full"), "{fill_value}"),
    **dict.fromkeys(("zero", "zeros", "zeros_like", "new_zeros"), "0"),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), "1"),
}
_ONLY_SHAPING = {"self", "size", "dtype", "layout", "device", "pin_memory", "memory_format"}
"""Arguments that a formula may leave out, since the result's type and shape show all they do."""

_RULES: dict[str, Callable[..., Kernels]] = {}


def calls_for(
    function: Any, arguments: dict[str, Any], result: Any, views: list[View]
) -> list[Call]:
    """Nothing if torch has to do it. `views` are all the tensors in the arguments and result."""
    name = function._schema.name.partition("::")[2].strip("_")
    has_out = any(argument.is_out for argument in function._schema.arguments)
    if function.namespace not in ("aten", "mkldnn") or (has_out and name != "cat"):
        return []
    if any(view.dtype not in TYPES or 0 in view.shape for view in views):
        return []
    if name in _ELEMENTWISE:
        kernels = _elementwise(_ELEMENTWISE[name], result, **arguments)
    elif name in _RULES:
        kernels = _RULES[name](name, result, **arguments)
    else:
        return []
    return [kernel.call() if isinstance(kernel, Loop) else kernel for kernel in kernels]


def _rule(*names: str) -> Callable[[Callable[..., Kernels]], Callable[..., Kernels]]:
    """A rule gets the name, the result and the arguments, and yields nothing to decline."""

    def register(rule: Callable[..., Kernels]) -> Callable[..., Kernels]:
        _RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def _elementwise(formula: str, result: View, /, **given: Any) -> Kernels:
    used = {field: given.get(field) for _, field, _, _ in Formatter().parse(formula) if field}
    unused = given.keys() - used.keys() - _ONLY_SHAPING - {"non_blocking"}
    tensors = [value for value in used.values() if isinstance(value, View)]
    # Torch would round a number to bfloat16 before it compares.
    if result.dtype == torch.bool and any(view.dtype == torch.bfloat16 for view in tensors):
        return
    if None not in used.values() and all(given[name] is None for name in unused):
        yield Loop.of(formula, used, result)


@_rule("clamp")
def _clamp(_: str, result: View, /, **given: Any) -> Kernels:
    formula = "{self}" if given["min"] is None else "maximum({self}, {min})"
    formula = formula if given["max"] is None else f"minimum({formula}, {{max}})"
    yield from _elementwise(formula, result, **given)


@_rule("pow")
def _power(_: str, result: View, /, self: Any, exponent: Any, **given: Any) -> Kernels:
    if formula := {1: "{self}", 2: "{self} * {self}"}.get(exponent):
        yield from _elementwise(formula, result, self=self)


@_rule("elu_backward")
def _elu_slope(_: str, result: View, /, is_result: bool, **given: Any) -> Kernels:
    x, lowest = "{self_or_result}", "{alpha} * {scale}"
    below = f"({x} + {lowest})" if is_result else f"{lowest} * exp_of({{input_scale}} * {x})"
    formula = _SLOPE + f"choose({x} <= 0, {{input_scale}} * {below}, {{scale}})"
    yield from _elementwise(formula, result, **given)


@_rule("bitwise_not", "logical_not")
def _not(_: str, result: View, /, **given: Any) -> Kernels:
    if result.dtype == torch.bool:
        yield from _elementwise("{self} == 0", result, **given)


@_rule("arange")
def _arange(_: str, result: View, /, start: Any = 0, step: Any = 1, **given: Any) -> Kernels:
    if isinstance(start, int) and isinstance(step, int):
        yield from _elementwise(f"{start} + {step} * i0", result)


@_rule("cat", "stack")
def _join(name: str, result: View, /, tensors: list[View], dim: int, **given: Any) -> Kernels:
    axis, start = dim % len(result.shape), 0
    for tensor in tensors:
        part = tensor.unsqueezed(axis) if name == "stack" else tensor
        yield from _elementwise(_COPY, result.narrowed(axis, start, part.shape[axis]), self=part)
        start += part.shape[axis]


@_rule("constant_pad_nd")
def _pad(_: str, result: View, /, self: View, pad: Sequence[int], value: float) -> Kernels:
    if min(pad, default=0) >= 0:
        yield from _elementwise(_FILL, result, value=value)
        for axis, before in enumerate(pad[::2], start=1):
            result = result.narrowed(-axis, before, self.shape[-axis])
        yield from _elementwise(_COPY, result, self=self)


@_rule("slice_backward", "select_backward")
def _embed(name: str, result: View, /, grad_output: View, dim: int, **given: Any) -> Kernels:
    axis = dim % len(result.shape)
    part = grad_output.unsqueezed(axis) if name == "select_backward" else grad_output
    start = range(result.shape[axis])[given.get("start", given.get("index")) :].start
    if given.get("step", 1) == 1:
        yield from _elementwise("0", result)
        yield from _elementwise(_COPY, result.narrowed(axis, start, part.shape[axis]), self=part)


@_rule("foreach_add", "foreach_lerp")
def _for_each(name: str, result: Any, /, self: list[View], **given: Any) -> Kernels:
    """In place, as Adam counts its steps and as targets follow their networks."""
    if result is None and given.keys() == {"scalar"}:
        for tensor in self:
            yield from _elementwise("{self} + {scalar}", tensor, self=tensor, **given)
    elif (
        result is None
        and given.keys() == {"tensors1", "weight"}
        and isinstance(given["weight"], float)
    ):
        for tensor, end in zip(self, given["tensors1"], strict=True):
            lerp = _ELEMENTWISE["lerp"]
            yield from _elementwise(lerp, tensor, self=tensor, end=end, weight=given["weight"])


@_rule("fused_adam")
def _adam(_: str, result: Any, /, **given: Any) -> Kernels:
    """Kingma and Ba 2015, algorithm 1, with an L2 penalty."""
    options = ("amsgrad", "maximize", "grad_scale", "found_inf")
    if result is not None or any(map(given.get, options)) or not are_float32(*given["self"]):
        return
    beta1, beta2 = given["beta1"], given["beta2"]
    body = [
        "T gradient = {gradient} + {decay} * {weight};",
        f"T first = lerp({{first}}, gradient, T({1 - beta1}));",
        f"T second = T({beta2}) * {{second}} + T({1 - beta2}) * gradient * gradient;",
        f"T rate = {{rate}} / (1 - __builtin_pow({beta1}, {{steps}}));",
        f"T correction = 1 / __builtin_sqrt(1 - __builtin_pow({beta2}, {{steps}}));",
        "{weight.place} -= rate * first / (root(second) * correction + {epsilon});",
        "{first.place} = first, {second.place} = second;",
    ]
    fixed = {"rate": given["lr"], "decay": given["weight_decay"], "epsilon": given["eps"]}
    lists = (given[name] for name in ("self", "exp_avgs", "exp_avg_sqs", "grads", "state_steps"))
    for weight, first, second, gradient, steps in zip(*lists, strict=True):
        writes = {"weight": weight, "first": first, "second": second}
        yield Loop(body, {"gradient": gradient, "steps": steps, **fixed}, writes)


@_rule("sum", "mean", "linalg_vector_norm", "amax", "amin", "argmax", "argmin")
def _reduce(name: str, result: View, /, self: View, dim: Any = None, **given: Any) -> Kernels:
    rank = len(self.shape)
    if not rank or given.get("ord", 2) != 2 or given.get("dtype"):
        return
    if name.startswith("arg") and dim is None:
        return
    chosen = [dim] if isinstance(dim, int) else dim or range(rank)
    axes = sorted(axis % rank for axis in chosen)
    count = math.prod(self.shape[axis] for axis in axes)
    term = "{x} * {x}" if name == "linalg_vector_norm" else "{x}"
    summing = ["Total found = 0;", Each(f"found += {term};", "+:found")]
    order = "{x}, best" if name.endswith("max") else "-{x}, -best"
    start = ["T best = get<T>({first.place});", "int64_t at = 0;"]
    searching = [*start, Each(f"if (is_above({order})) best = {{x}}, at = j0;")]
    body, answer = {
        "sum": (summing, "found"),
        "mean": (summing, f"found / {count}"),
        "linalg_vector_norm": (summing, "__builtin_sqrt(found)"),
    }.get(name, (searching, "at" if name.startswith("arg") else "best"))
    reads = {"x": self}
    if body is searching:
        reads["first"] = self
        for axis in axes:
            reads["first"] = reads["first"].narrowed(axis, 0, 1)
    out = result if len(result.shape) == rank else result.unsqueezed(*axes)
    last = f"put({{out.place}}, {answer});"
    yield Loop([*body, last], reads, {"out": out}, axes, is_ordered=body is searching)


@_rule("topk")
def _top(_: str, result: list[View], /, self: View, k: int, dim: int, **given: Any) -> Kernels:
    """By insertion, which is quick for a few."""
    if not (given["largest"] and k <= 4 and self.shape and are_float32(self)):
        return
    axis = dim % len(self.shape)
    values, indices = result
    body = [
        f"T best[{k + 1}]; int64_t at[{k + 1}];",
        Each(f"insert({{x}}, j0, best, at, {k});"),
        f"for (int n = 0; n < {k}; n++) (&{{value.place}})[n * {values.strides[axis]}] = best[n];",
        f"for (int n = 0; n < {k}; n++) (&{{index.place}})[n * {indices.strides[axis]}] = at[n];",
    ]
    writes = {"value": values.narrowed(axis, 0, 1), "index": indices.narrowed(axis, 0, 1)}
    yield Loop(body, {"x": self}, writes, [axis], is_ordered=True)


_TOP = ["T top = -INFINITE, total = 0;", Each("top = {x} > top ? {x} : top;", "max:top")]
_ALONG_ROWS: dict[str, list[str | Each]] = {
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


@_rule(*_ALONG_ROWS)
def _softmax(name: str, result: View, /, dim: int, **given: Any) -> Kernels:
    reads = {"x" if n == "self" else n: v for n, v in given.items() if isinstance(v, View)}
    if result.shape and are_float32(result):
        yield Loop(_ALONG_ROWS[name], reads, {"out": result}, [dim % len(result.shape)])


@_rule("native_layer_norm")
def _layer_norm(_: str, result: list[View], /, input: View, eps: float, **given: Any) -> Kernels:
    if given["weight"] or given["bias"] or len(given["normalized_shape"]) > 1:
        return
    size = input.shape[-1]
    body = [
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


@_rule("native_layer_norm_backward")
def _layer_norm_slope(_: str, result: list[Any], /, input: View, **given: Any) -> Kernels:
    if given["weight"] or given["bias"] or len(given["normalized_shape"]) > 1 or not result[0]:
        return
    size, unit = input.shape[-1], "({x} - {mean}) * {scale}"
    body = [
        "T total = 0, along = 0;",
        Each(f"total += {{slope}}, along += {{slope}} * {unit};", "+:total, along"),
        f"total /= {size}, along /= {size};",
        Each(f"put({{out.place}}, {{scale}} * ({{slope}} - total - along * {unit}));"),
    ]
    reads = {"slope": given["grad_out"], "x": input, "mean": given["mean"], "scale": given["rstd"]}
    yield Loop(body, reads, {"out": result[0]}, [len(input.shape) - 1])


def _looked_up(result: View, table: View, indices: dict[int, View], check: str) -> Kernels:
    """Each index moves along that axis of the table. All views are laid out like the result."""
    reads, steps = {}, []
    for axis, index in indices.items():
        reads[name := f"index{axis}"] = index
        steps.append(
            f"{check}({{{name}.place}}, {table.shape[axis]}, fault) * {table.strides[axis]}"
        )
    kept = [a for a in range(len(table.shape)) if a not in indices or check == "checked"]
    strides = [0 if axis in indices else table.strides[axis] for axis in kept]
    start = table.restrided(result.shape[len(result.shape) - len(kept) :], strides)
    # Along the last axes, where no index changes, whole rows are copied.
    spread = [index.expanded(result.shape).strides for index in indices.values()]
    row = [a for a in range(len(result.shape)) if not any(any(each[a:]) for each in spread)]
    copy = "{out.place} = (&{start.place})[at];"
    body = [f"int64_t at = {' + '.join(steps)};", Each(copy) if row else copy]
    yield Loop(body, {"start": start, **reads}, {"out": result}, row, is_ordered=True)


@_rule("gather", "index_select")
def _gather(name: str, result: View, /, self: View, dim: int, index: View, **given: Any) -> Kernels:
    if (rank := len(self.shape)) and index.shape:
        axis = dim % rank
        if name == "index_select":
            index = index.unsqueezed(*range(len(index.shape), len(index.shape) + rank - axis - 1))
        yield from _looked_up(result, self, {axis: index}, "checked")


@_rule("index")
def _index(_: str, result: View, /, self: View, indices: list[View]) -> Kernels:
    if all(index and index.dtype == torch.int64 for index in indices):
        rest = len(self.shape) - len(indices)
        spread = [i.unsqueezed(*range(len(i.shape), len(i.shape) + rest)) for i in indices]
        yield from _looked_up(result, self, dict(enumerate(spread)), "wrapped")


@_rule("scatter_add")
def _scatter(_: str, result: View, /, self: View, dim: int, index: View, src: View) -> Kernels:
    if not (self.shape and index.shape and are_float32(result)):
        return
    axis = dim % len(self.shape)
    yield from _elementwise(_COPY, result, self=self)
    start = result.restrided(index.shape, result.strides).narrowed(axis, 0, 1)
    at = f"checked({{index.place}}, {result.shape[axis]}, fault) * {result.strides[axis]}"
    reads = {"index": index, "x": src.restrided(index.shape, src.strides)}
    adding = Each(f"(&{{start.place}})[{at}] += {{x}};")
    yield Loop([adding], reads, {"start": start}, [axis], is_ordered=True)


_rule("mm", "bmm", "addmm", "baddbmm")(matrices.multiply)
_rule("linear_pointwise")(matrices.linear)
_rule("convolution")(matrices.convolve)
_rule("convolution_backward")(matrices.convolution_slopes)
