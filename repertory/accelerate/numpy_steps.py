"""Runs a trace again in NumPy, on the memory that it had. Views then cost nothing.

For a small batch through a small network, torch's cost for each operation is nearly all the time,
and NumPy's is a fraction of it. An operation that NumPy is not given here stays with torch.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from repertory.accelerate.trace import Operation, Ref, Trace, numbers_in, substituted

Step = Callable[[], object]

_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "abs": np.abs,
    "neg": np.negative,
    "lt": np.less,
    "ne": np.not_equal,
    "eq": np.equal,
    "pow": np.power,
    "exp": np.exp,
    "log": np.log,
    "tanh": np.tanh,
    "relu": partial(np.maximum, 0),
    "mm": np.matmul,
}


class KeptTrace(Trace):  # type: ignore[no-untyped-call]
    """A trace that keeps every tensor, and notes the older single values that Python reads."""

    def __init__(self) -> None:
        super().__init__()
        self.tensors: dict[int, Tensor] = {}
        self.read: list[tuple[Tensor, Any]] = []

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        is_read = function is torch.ops.aten._local_scalar_dense.default
        if is_read and self._ref(args[0]).number in self.given:
            value = function(*args)
            self.read.append((args[0], value))
            return value
        return super().__torch_dispatch__(function, types, args, kwargs)

    def _ref(self, tensor: Tensor, is_result: bool = False) -> Ref:
        ref = super()._ref(tensor, is_result)
        self.tensors.setdefault(ref.number, tensor)
        return ref


def numpy_steps(trace: KeptTrace) -> list[Step]:
    """Called in order, they leave in each of the trace's tensors what its operations would."""
    steps, seen = [], {trace.slots[number].storage for number in trace.given}
    for operation in trace.operations:
        made = {trace.slots[number].storage for number in numbers_in(operation.result)}
        if (operation.writes or not made <= seen) and "empty" not in str(operation.function):
            steps += _steps(operation, trace.tensors)
        seen |= made
    return steps


def _steps(operation: Operation, tensors: dict[int, Tensor]) -> list[Step]:
    def filled(value: Any) -> Any:
        return substituted(value, Ref, lambda ref: tensors[ref.number])

    args, result = filled(operation.args), filled(operation.result)
    named = {name: filled(value) for name, value in operation.kwargs.items()}
    if isinstance(result, Tensor):
        name = operation.function._schema.name.removeprefix("aten::").strip("_")
        arrays = substituted(args, Tensor, lambda tensor: tensor.detach().numpy())
        if steps := list(_in_numpy(name, arrays, named, result.detach().numpy())):
            return steps
    call = partial(operation.function, *args, **named)
    if operation.writes:
        return [call]
    if isinstance(result, Tensor):
        return [lambda: result.copy_(call())]
    return [lambda: torch._foreach_copy_(result, list(call()))]


def _in_numpy(name: str, args: list[Any], named: dict[str, Any], out: Any) -> Iterator[Step]:
    """The NumPy calls that do this operation, or none if it is left to torch."""
    if name in ("to_copy", "clone", "copy"):
        source = args[1] if name == "copy" else args[0]
        yield partial(np.copyto, out, source, "unsafe")
    elif named:
        return
    elif name in _ELEMENTWISE:
        yield partial(_ELEMENTWISE[name], *args, out=out)
    elif name == "addmm":
        yield partial(np.matmul, args[1], args[2], out)
        yield partial(np.add, out, args[0], out)
    elif name == "addcmul" and not np.shares_memory(out, args[0]):
        yield partial(np.multiply, args[1], args[2], out)
        yield partial(np.add, out, args[0], out)
    elif name == "clamp":
        values, *bounds = args
        for limit, bound in zip((np.maximum, np.minimum), bounds, strict=False):
            if bound is not None:
                yield partial(limit, values, bound, out=out)
                values = out
    elif name == "where":
        yield lambda: np.copyto(out, np.where(*args))
    elif name == "sum" and len(args) == 2 and args[1]:
        yield partial(np.add.reduce, args[0], tuple(args[1]), out=out)
    elif name in ("argmin", "argmax") and len(args) == 2:
        yield partial(getattr(args[0], name), args[1], out)
