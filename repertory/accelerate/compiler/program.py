"""Runs a trace's steps again, with compiled code in place of its segments."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from repertory.accelerate.compiler.segments import Segment
from repertory.accelerate.trace import Operation, Ref, Trace, numbers_in

Code = Callable[[list[Tensor]], Sequence[Tensor]]


class Program:
    def __init__(
        self,
        trace: Trace,
        steps: Sequence[Operation | Segment],
        results: list[int],
        code: Mapping[str, Code],
    ) -> None:
        """`code` has each segment's compiled function, by the segment's source."""
        self._given: list[Any] = [trace.given.get(number) for number in range(len(trace.slots))]
        self._results = results
        self._steps: list[tuple[Any, Code | None, set[int]]] = []
        needed = {*results, *trace.given}
        for step in reversed(steps):
            if isinstance(step, Segment):
                its_code, used = code[step.source], step.inputs
            else:
                its_code, used = None, [*step.reads, *numbers_in(step.result)]
            # A tensor is dropped after its last use, or an update would keep all its activations.
            spent = set(used) - needed
            needed.update(used)
            self._steps.append((step, its_code, spent))
        self._steps.reverse()

    @torch.no_grad()
    def run(self) -> list[Tensor]:
        values = self._given.copy()
        for step, code, spent in self._steps:
            if code:
                outputs = code([values[number] for number in step.inputs])
                for number, tensor in zip(step.outputs, outputs, strict=True):
                    values[number] = tensor
            else:
                named = {name: _filled(value, values) for name, value in step.kwargs.items()}
                _keep(step.result, step.function(*_filled(step.args, values), **named), values)
            for number in spent:
                values[number] = None
        return [values[number] for number in self._results]


def _filled(arg: Any, values: list[Any]) -> Any:
    if type(arg) is Ref:
        return values[arg.number]
    if type(arg) is list:
        return [_filled(item, values) for item in arg]
    return arg


def _keep(refs: Any, result: Any, values: list[Any]) -> None:
    if type(refs) is Ref:
        values[refs.number] = result
    elif type(refs) is list:
        for ref, part in zip(refs, result, strict=True):
            _keep(ref, part, values)
