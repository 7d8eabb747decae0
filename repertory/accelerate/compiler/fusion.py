"""Saves passes over memory, which cost an update more than their arithmetic does."""

from collections import Counter

import torch

from repertory.accelerate.compiler.listing import Step
from repertory.accelerate.compiler.matrices import gated
from repertory.accelerate.trace import Ref, Slot

_RELU = torch.ops.aten.relu_.default
_RELU_SLOPE = torch.ops.aten.threshold_backward.default


def fused(steps: list[Step], slots: list[Slot], results: list[int]) -> list[Step]:
    """Has each product apply the ReLU that follows it, or that ReLU's slope."""
    uses = Counter(storage for step in steps for storage in step.storages)
    uses.update(slots[number].storage for number in results)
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
        operation, place = step.operation, len(kept)
        if operation.function in (_RELU, _RELU_SLOPE) and (gate := gate_of(step)):
            place = products.pop(operation.args[0])
            kept[place] = _with_gate(kept[place], operation.result.number, gate.number, slots)
        else:
            kept.append(step)
            is_product = [call.source for call in step.calls] == [None]
            if is_product and type(operation.result) is Ref and not operation.writes:
                products[operation.result] = place
        touched |= dict.fromkeys(step.storages, len(kept) - 1)
        written |= dict.fromkeys(step.written, len(kept) - 1)
    return kept


def _with_gate(product: Step, out: int, gate: int, slots: list[Slot]) -> Step:
    tensors = [*product.tensors, out, gate]
    call = gated(product.calls[0], len(tensors) - 2, len(tensors) - 1)
    storages = {slots[tensors[view.place]].storage for view in call.operands}
    return Step(product.operation, [call], tensors, storages, {slots[out].storage})
