"""Runs a trace's steps again, at fixed addresses."""

import itertools
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from repertory.accelerate.compiler.cache import Library
from repertory.accelerate.compiler.listing import Step
from repertory.accelerate.compiler.memory import Memory
from repertory.accelerate.trace import Operation, Ref, substituted


class Program:
    def __init__(
        self, steps: list[Step], results: list[int], library: Library, memory: Memory
    ) -> None:
        self._stages: list[Callable[[], object]] = []
        for has_kernels, stretch in itertools.groupby(steps, lambda step: bool(step.calls)):
            if has_kernels:
                self._stages.append(_Kernels(stretch, library, memory))
            else:
                self._stages += [_in_torch(step.operation, memory) for step in stretch]
        self._results = [*map(memory.tensor, results)]
        self._owners = memory.owners
        self.state, self.new_bytes = memory.state, memory.new_bytes

    @torch.enable_grad()  # No tensor wants a gradient, but without it an LSTM keeps no workspace.
    def run(self) -> list[Tensor]:
        """The next run of any program with the same buffers overwrites what this returns."""
        for stage in self._stages:
            stage()
        return self._results


def _in_torch(operation: Operation, memory: Memory) -> Callable[[], None]:
    def filled(value: Any) -> Any:
        return substituted(value, Ref, lambda ref: memory.tensor(ref.number))

    named = {name: filled(value) for name, value in operation.kwargs.items()}
    call = partial(operation.function, *filled(operation.args), **named)
    place = filled(operation.result)
    return lambda: _keep(place, call())


def _keep(place: Any, result: Any) -> None:
    if isinstance(place, list):
        for own, part in zip(place, result, strict=True):
            _keep(own, part)
    elif isinstance(place, Tensor) and place.data_ptr() != result.data_ptr():
        place.copy_(result)


class _Kernels:
    """A stretch of kernels, as the tables that schedule.cpp runs without Python."""

    def __init__(self, steps: Iterable[Step], library: Library, memory: Memory) -> None:
        arguments: list[int] = []
        calls: list[tuple[int, int]] = []
        phases: list[list[int]] = []  # The first call, the end, and whether they are shared.
        for step in steps:
            for call in step.calls:
                if call.is_shared or not phases or phases[-1][2]:
                    phases.append([len(calls), len(calls), call.is_shared])
                phases[-1][1] += 1
                calls.append((library.kernel(call.source), 8 * len(arguments)))
                for view in call.operands:
                    start = memory.address(step.tensors[view.place])
                    arguments.append(start + view.offset * view.dtype.itemsize)
                arguments += call.numbers
        self._arguments = np.array(arguments, np.int64)
        self._calls = np.array(calls, np.int64) + np.array([0, self._arguments.ctypes.data])
        self._phases = np.array(phases, np.int64)
        self._is_shared = self._phases[:, 2].any()
        self._run = partial(
            library.run, self._calls.ctypes.data, self._phases.ctypes.data, len(phases)
        )

    def __call__(self) -> None:
        if self._run(torch.get_num_threads() if self._is_shared else 1):
            raise IndexError("An index is out of range. Set compile: false to see where.")
