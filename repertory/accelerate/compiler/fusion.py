"""Saves passes over memory, which cost an update more than their arithmetic does."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import torch

from repertory.accelerate.compiler.listing import Step
from repertory.accelerate.compiler.loops import Call, Loop, View, are_float32, literal
from repertory.accelerate.compiler.matrices import gated
from repertory.accelerate.trace import Ref, Slot, Trace

_GATHERING = torch.ops.aten.cat.out
_RELU = torch.ops.aten.relu_.default
_RELU_SLOPE = torch.ops.aten.threshold_backward.default


def fused(steps: list[Step], trace: Trace, results: list[int]) -> list[Step]:
    slots = trace.slots
    steps = _gated(_chained(steps, slots, results), slots, results)
    return _gathered(steps, trace, results)


def _uses(steps: list[Step], slots: list[Slot], results: list[int]) -> Counter[int]:
    """How many steps use each storage. Being a result counts as a use."""
    uses = Counter(storage for step in steps for storage in step.storages)
    uses.update(slots[number].storage for number in results)
    return uses


def _chained(steps: list[Step], slots: list[Slot], results: list[int]) -> list[Step]:
    """Joins large loops that each change one tensor, as do those that prepare pixels."""
    last_use = {storage: place for place, step in enumerate(steps) for storage in step.storages}
    last_use |= {slots[number].storage: len(steps) for number in results}
    kept: list[Step] = []
    for place, step in enumerate(steps):
        first, second = _mapping(kept[-1]) if kept else None, _mapping(step)
        if first and second and _can_chain(first, second, slots):
            made, out = first.tensors[0], second.tensors[0]
            is_spent = last_use[slots[made].storage] == place and not step.operation.writes
            if is_spent or out == made:
                kept[-1] = _chain(first, second, slots)
                continue
        kept.append(step)
    return kept


class _Mapping(NamedTuple):
    """A step that makes the whole of one tensor from the whole of another."""

    step: Step
    loop: Loop
    out: View
    source: View

    @property
    def tensors(self) -> list[int]:
        return [self.step.tensors[view.place] for view in (self.out, self.source)]


def _mapping(step: Step) -> _Mapping | None:
    match step.calls:
        case [Call(operands=(out, source), is_shared=True, loop=Loop() as loop)] if loop.formula:
            return _Mapping(step, loop, out, source)
    return None


def _can_chain(first: _Mapping, second: _Mapping, slots: list[Slot]) -> bool:
    """Whether the second reads a new tensor, whose elements lie as those of its source do."""
    is_alike = first.out.strides == first.source.strides and are_float32(first.out, second.out)
    is_read = slots[second.tensors[1]].storage == slots[first.tensors[0]].storage
    return is_alike and is_read and not first.step.operation.writes


def _chain(first: _Mapping, second: _Mapping, slots: list[Slot]) -> Step:
    offset = first.source.offset + slots[second.tensors[1]].offset
    source = replace(second.source, place=1, dtype=first.source.dtype, offset=offset)
    formula = _applied(second.loop, f"T({_applied(first.loop, '{x}')})")
    loop = Loop.of(formula, {"x": source}, replace(second.out, place=0))
    tensors = [second.tensors[0], first.tensors[1]]
    return _with_calls(first.step, [loop.call()], tensors, slots)


def _applied(loop: Loop, value: str) -> str:
    fields = {name: value if isinstance(x, View) else literal(x) for name, x in loop.reads.items()}
    return loop.formula.format(**fields)


def _gated(steps: list[Step], slots: list[Slot], results: list[int]) -> list[Step]:
    """Has each product apply the ReLU that follows it, or that ReLU's slope."""
    uses = _uses(steps, slots, results)
    kept: list[Step] = []
    # Places in `kept`: of the product that made a tensor, and of a storage's last use and write.
    products: dict[Ref, int] = {}
    touched: dict[int, int] = {}
    written: dict[int, int] = {}

    def gate_of(step: Step) -> Ref | None:
        """For a step that can move up into the product that made its first argument."""
        function, (first, *rest) = step.operation.function, step.operation.args
        if first not in products:
            return None
        storage = slots[first.number].storage
        if function is _RELU:
            return first if touched[storage] == products[first] else None
        gate, threshold = rest
        layouts = {slots[ref.number][2:] for ref in (first, gate, step.operation.result)}
        is_ready = written.get(slots[gate.number].storage, -1) < products[first]
        is_possible = is_ready and uses[storage] == 2 and len(layouts) == 1
        return gate if is_possible and threshold == 0 else None

    for step in steps:
        operation = step.operation
        if operation.function in (_RELU, _RELU_SLOPE) and (gate := gate_of(step)):
            place = products.pop(operation.args[0])
            kept[place] = _with_gate(kept[place], operation.result.number, gate.number, slots)
        else:
            kept.append(step)
            is_product = [call.source for call in step.calls] == [None]
            if is_product and type(operation.result) is Ref and not operation.writes:
                products[operation.result] = len(kept) - 1
        touched |= dict.fromkeys(step.storages, len(kept) - 1)
        written |= dict.fromkeys(step.written, len(kept) - 1)
    return kept


def _with_gate(product: Step, out: int, gate: int, slots: list[Slot]) -> Step:
    tensors = [*product.tensors, out, gate]
    call = gated(product.calls[0], len(tensors) - 2, len(tensors) - 1)
    return _with_calls(product, [call], tensors, slots)


def _gathered(steps: list[Step], trace: Trace, results: list[int]) -> list[Step]:
    """Has large gradients made in their place in the optimiser's vector, and not copied there."""
    slots, kept = trace.slots, [*steps]
    uses = _uses(steps, slots, results)
    touched: dict[int, int] = {}

    def maker_of(copy: Call, step: Step) -> int | None:
        """The place of the step that could as well make this part where it is copied to."""
        out, source = copy.operands
        whole, part = (slots[step.tensors[view.place]] for view in copy.operands)
        if not (copy.is_shared and out.strides == source.strides == (1,)):
            return None
        is_all = trace.sizes.get(part.storage) == part.shape[0] * part.dtype.itemsize
        is_once = sum(slots[number].storage == part.storage for number in step.tensors) == 1
        if not (is_all and is_once and uses[part.storage] == 2 and part.dtype == whole.dtype):
            return None
        maker = touched[part.storage]
        return maker if kept[maker].calls and maker > touched.get(whole.storage, -1) else None

    for place, step in enumerate(steps):
        if step.operation.function is _GATHERING and step.calls:
            copies = []
            for call in step.calls:
                if (maker := maker_of(call, step)) is None:
                    copies.append(call)
                    continue
                out, source = call.operands
                whole, storage = step.tensors[out.place], slots[step.tensors[source.place]].storage
                kept[maker] = _redirected(kept[maker], storage, whole, out.offset, slots)
            kept[place] = _with_calls(step, copies, step.tensors, slots)
        touched |= dict.fromkeys(step.storages, place)
    return [step for step, old in zip(kept, steps, strict=True) if step.calls or not old.calls]


def _redirected(step: Step, storage: int, whole: int, offset: int, slots: list[Slot]) -> Step:
    """What it wrote to the storage goes into the tensor `whole`, from the offset on."""

    def moved(view: View) -> View:
        slot = slots[step.tensors[view.place]]
        there = replace(view, place=len(step.tensors), offset=offset + slot.offset + view.offset)
        return there if slot.storage == storage else view

    calls = [
        call._replace(operands=(*map(moved, call.operands),), written=(*map(moved, call.written),))
        for call in step.calls
    ]
    return _with_calls(step, calls, [*step.tensors, whole], slots)


def _with_calls(step: Step, calls: list[Call], tensors: list[int], slots: list[Slot]) -> Step:
    used = {slots[tensors[view.place]].storage for call in calls for view in call.operands}
    written = {slots[tensors[view.place]].storage for call in calls for view in call.written}
    return Step(step.operation, calls, tensors, used, written)
