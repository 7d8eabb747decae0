"""Kernels that compute each element by itself."""

from string import Formatter
from typing import Any

import torch

from repertory.accelerate.compiler.loops import Kernels, Loop, Rule, View, are_float32

_SLOPE = "{grad_output} * "
COPY = "{self}"
FILL = "{value}"
# In the names of torch's schemas. The forms that work in place are found under the same name.
_FORMULAS = {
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
    "clone": COPY,
    "to_copy": COPY,
    "copy": "{src}",
    "fill": FILL,
    "scalar_tensor": "{s}",
    **dict.fromkeys(("full", "full_like", "new_full"), "{fill_value}"),
    **dict.fromkeys(("zero", "zeros", "zeros_like", "new_zeros"), "0"),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), "1"),
}
_ONLY_SHAPING = {"self", "size", "dtype", "layout", "device", "pin_memory", "memory_format"}
"""Arguments that a formula may leave out, since the result's type and shape show all they do."""


def elementwise(formula: str, result: View, /, **given: Any) -> Kernels:
    """It declines if the formula lacks an argument, or leaves out one that matters."""
    used = {field: given.get(field) for _, field, _, _ in Formatter().parse(formula) if field}
    unused = given.keys() - used.keys() - _ONLY_SHAPING - {"non_blocking"}
    tensors = [value for value in used.values() if isinstance(value, View)]
    # Torch would round a number to bfloat16 before it compares.
    if result.dtype == torch.bool and any(view.dtype == torch.bfloat16 for view in tensors):
        return
    if None not in used.values() and all(given[name] is None for name in unused):
        yield Loop.of(formula, used, result)


def _by_formula(name: str, result: View, /, **given: Any) -> Kernels:
    yield from elementwise(_FORMULAS[name], result, **given)


def _clamp(_: str, result: View, /, **given: Any) -> Kernels:
    formula = "{self}" if given["min"] is None else "maximum({self}, {min})"
    formula = formula if given["max"] is None else f"minimum({formula}, {{max}})"
    yield from elementwise(formula, result, **given)


def _power(_: str, result: View, /, self: Any, exponent: Any, **given: Any) -> Kernels:
    if formula := {1: "{self}", 2: "{self} * {self}"}.get(exponent):
        yield from elementwise(formula, result, self=self)


def _elu_slope(_: str, result: View, /, is_result: bool, **given: Any) -> Kernels:
    x, lowest = "{self_or_result}", "{alpha} * {scale}"
    below = f"({x} + {lowest})" if is_result else f"{lowest} * exp_of({{input_scale}} * {x})"
    formula = _SLOPE + f"choose({x} <= 0, {{input_scale}} * {below}, {{scale}})"
    yield from elementwise(formula, result, **given)


def _not(_: str, result: View, /, **given: Any) -> Kernels:
    if result.dtype == torch.bool:
        yield from elementwise("{self} == 0", result, **given)


def _arange(_: str, result: View, /, start: Any = 0, step: Any = 1, **given: Any) -> Kernels:
    if isinstance(start, int) and isinstance(step, int):
        yield from elementwise(f"{start} + {step} * i0", result)


def _for_each(name: str, result: Any, /, self: list[View], **given: Any) -> Kernels:
    """In place, as Adam counts its steps and as targets follow their networks."""
    if result is not None:
        return
    if given.keys() == {"scalar"}:
        for tensor in self:
            yield from elementwise("{self} + {scalar}", tensor, self=tensor, **given)
    elif "tensors1" in given and isinstance(given.get("weight"), float):
        for tensor, end in zip(self, given["tensors1"], strict=True):
            lerp = _FORMULAS["lerp"]
            yield from elementwise(lerp, tensor, self=tensor, end=end, weight=given["weight"])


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


RULES: dict[str, Rule] = {
    **dict.fromkeys(_FORMULAS, _by_formula),
    "clamp": _clamp,
    "pow": _power,
    "elu_backward": _elu_slope,
    **dict.fromkeys(("bitwise_not", "logical_not"), _not),
    "arange": _arange,
    **dict.fromkeys(("foreach_add", "foreach_lerp"), _for_each),
    "fused_adam": _adam,
}
