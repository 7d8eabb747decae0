"""Cuts a trace into pure stretches, and finds those that are worth compiling.

Whatever changes the weights or draws random numbers stays outside them, and runs as it did. So the
stretch from one optimiser step to the next is the same for every minibatch, and is compiled once.
"""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import torch

from repertory.accelerate.trace import Operation, Ref, Trace, numbers_in, substituted

_FEWEST_OPERATIONS = 12
_MOST_OPERATIONS = 1500
"""An unrolled LSTM has more, and would take the compiler many minutes."""
_LEAST_SHARE = 0.05
"""A segment is compiled if all its repeats make up this share of the trace's operations."""


@dataclass(frozen=True)
class Segment:
    operations: list[Operation]
    inputs: list[int]
    outputs: list[int]
    source: str
    """All that its code follows from, as JSON."""


def segmented(trace: Trace, results: list[int]) -> list[Operation | Segment]:
    """The trace's steps in order. `results` are the tensors that are needed after it."""
    stretches = _with_common_ends(_stretches(trace))
    last_read = {n: place for place, ops in enumerate(stretches) for op in ops for n in op.reads}
    last_read |= dict.fromkeys(results, len(stretches))
    last_write = {
        trace.slots[number].storage: place
        for place, operations in enumerate(stretches)
        for operation in operations
        for number in operation.writes
    }
    found: list[Segment | None] = []
    for place, operations in enumerate(stretches):
        inputs, made = _inputs_and_results(operations)
        outputs = [number for number in made if last_read.get(number, 0) > place]
        # Compiled code returns copies, so it cannot stand for views through which something writes.
        storages = Counter(trace.slots[number].storage for number in (*inputs, *outputs))
        returned = [trace.slots[number].storage for number in outputs]
        is_written_later = any(storages[s] > 1 and last_write.get(s, 0) > place for s in returned)
        fits = _FEWEST_OPERATIONS <= len(operations) <= _MOST_OPERATIONS
        if outputs and fits and not is_written_later:
            source = _source(trace, operations, inputs, outputs)
            found.append(Segment(operations, inputs, outputs, source))
        else:
            found.append(None)
    covered: Counter[str] = Counter()
    for candidate in filter(None, found):
        covered[candidate.source] += len(candidate.operations)
    steps: list[Operation | Segment] = []
    for operations, segment in zip(stretches, found, strict=True):
        if segment and covered[segment.source] / len(trace.operations) >= _LEAST_SHARE:
            steps.append(segment)
        else:
            steps += operations
    return steps


def _stretches(trace: Trace) -> list[list[Operation]]:
    """Runs of pure operations. Any other operation is a stretch by itself."""
    stretches: list[list[Operation]] = []
    pure: list[Operation] = []
    own: set[int] = set()
    for operation in trace.operations:
        reads = {trace.slots[number].storage for number in operation.reads}
        writes = {trace.slots[number].storage for number in operation.writes}
        # Batch normalisation changes its statistics, and does not declare that.
        is_impure = not writes <= own or "batch_norm" in operation.function._schema.name
        if operation.is_random and not writes and trace.given.keys() >= set(operation.reads):
            stretches.append([operation])  # It can go first, and so need not end the stretch.
        elif operation.is_random or is_impure:
            stretches += [pure, [operation]]
            pure, own = [], set()
        else:
            pure.append(operation)
            own |= {trace.slots[number].storage for number in numbers_in(operation.result)} - reads
    return [stretch for stretch in (*stretches, pure) if stretch]


def _with_common_ends(stretches: list[list[Operation]]) -> list[list[Operation]]:
    """A pass's first minibatch comes after its shuffling. Cut from that, it is like the others."""
    kinds = [tuple(operation.function for operation in stretch) for stretch in stretches]
    common = [k for k, n in Counter(kinds).items() if n > 1 and len(k) >= _FEWEST_OPERATIONS]
    cut = []
    for stretch, kind in zip(stretches, kinds, strict=True):
        size = next((len(end) for end in common if kind[1:][-len(end) :] == end), 0)
        start, end = stretch[: len(stretch) - size], stretch[len(stretch) - size :]
        inputs = set(_inputs_and_results(end)[0])
        is_pure = not any(inputs.intersection(operation.writes) for operation in end)
        cut += [start, end] if size and is_pure else [stretch]
    return cut


def _inputs_and_results(operations: list[Operation]) -> tuple[list[int], list[int]]:
    inputs: dict[int, None] = {}
    made: dict[int, None] = {}
    for operation in operations:
        inputs |= dict.fromkeys(number for number in operation.reads if number not in made)
        made |= dict.fromkeys(n for n in numbers_in(operation.result) if n not in inputs)
    return list(inputs), list(made)


def _source(
    trace: Trace, operations: list[Operation], inputs: list[int], outputs: list[int]
) -> str:
    names: defaultdict[int, int] = defaultdict(lambda: len(names))

    def plain(value: Any) -> Any:
        return substituted(value, Ref, lambda ref: {"tensor": names[ref.number]})

    def tensors(numbers: list[int]) -> list[Any]:
        slots = (trace.slots[number] for number in numbers)
        return [
            [names[n], s.dtype, s.shape, s.strides] for n, s in zip(numbers, slots, strict=True)
        ]

    described = {
        "inputs": tensors(inputs),
        "operations": [
            [
                str(op.function),
                plain(op.args),
                {k: plain(v) for k, v in op.kwargs.items()},
                plain(op.result),
            ]
            for op in operations
        ],
        "outputs": tensors(outputs),
    }
    return json.dumps(described, default=_constant)


def _constant(value: Any) -> Any:
    if isinstance(value, torch.device):
        return "cpu"
    return {"torch": str(value).removeprefix("torch.")}
