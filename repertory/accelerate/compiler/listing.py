"""Lists the steps that repeat a trace: kernels where there are any, and else torch's operations."""

from functools import cache
from typing import Any, NamedTuple

from repertory.accelerate.compiler.kernels import calls_for
from repertory.accelerate.compiler.loops import Call, View
from repertory.accelerate.trace import Operation, Ref, Slot, Trace


class Step(NamedTuple):
    operation: Operation
    calls: list[Call]
    """Empty if torch runs the operation."""
    tensors: list[int]
    """The trace's numbers for the places that the calls' operands name."""
    storages: set[int]
    """All that it reads or writes."""
    written: set[int]
    """Those that it may write. For torch that is all, as batch normalisation declares nothing."""


def listed(trace: Trace, results: list[int]) -> list[Step]:
    """Without views, which only name memory, and without kernels whose results nothing needs."""
    slots, steps = trace.slots, []
    needed = {slots[number].storage for number in (*results, *trace.given)}
    for operation in reversed(_draws_first(trace.operations)):
        if operation.is_view or "empty" in operation.function.__name__:
            continue
        tensors: list[int] = []
        parts = [operation.args, [*operation.kwargs.values()], operation.result]
        form = _form(parts, slots, tensors)
        calls, used, changed = _lowered(operation.function, (*operation.kwargs,), form)
        written = {slots[tensors[place]].storage for place in changed}
        if calls and needed.isdisjoint(written):
            continue
        storages = {slots[tensors[place]].storage for place in used}
        needed |= storages
        steps.append(Step(operation, calls, tensors, storages, written))
    return steps[::-1]


def _draws_first(operations: list[Operation]) -> list[Operation]:
    """Torch draws the random numbers, in their order. Done first, that interrupts no kernels."""
    first: list[Operation] = []
    later: list[Operation] = []
    may_go_first = True
    for operation in operations:
        if operation.is_random:
            reads_values = operation.reads and not operation.function.__name__.startswith("rand")
            may_go_first &= not (reads_values or operation.writes)
        (first if operation.is_random and may_go_first else later).append(operation)
    return first + later


class _Tensor(NamedTuple):
    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def _form(value: Any, slots: list[Slot], tensors: list[int]) -> Any:
    """All that decides an operation's kernels. It adds the tensors' numbers to `tensors`."""
    if type(value) is Ref:
        tensors.append(value.number)
        return _Tensor._make(slots[value.number][2:])
    if type(value) is list:
        return (*[_form(item, slots, tensors) for item in value],)
    return value


@cache
def _lowered(function: Any, names: tuple[str, ...], form: Any) -> tuple[list[Call], Any, Any]:
    """The calls, the places of the tensors that they use, and of those that they write."""
    views: list[View] = []

    def with_views(value: Any) -> Any:
        if type(value) is _Tensor:
            views.append(View(len(views), *value))
            return views[-1]
        return [with_views(item) for item in value] if type(value) is tuple else value

    args, named, result = with_views(form)
    arguments = {argument.name: argument.default_value for argument in function._schema.arguments}
    arguments |= dict(zip(arguments, args, strict=False)) | dict(zip(names, named, strict=True))
    calls = calls_for(function, arguments, result, views)
    if not calls:
        return calls, range(len(views)), range(len(views))
    used = {view.place for call in calls for view in call.operands}
    return calls, used, {view.place for call in calls for view in call.written}
