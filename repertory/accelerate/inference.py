"""Traces a policy's exploring step, and then runs it in NumPy, whose operations cost less.

That needs no compiler. NumPy has no convolutions, so a CNN is compiled as an update is. Random
numbers still come from torch.
"""

from collections.abc import Callable, Mapping
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from repertory.accelerate.compiler.recorder import CompilingRecorder
from repertory.accelerate.numpy_steps import KeptTrace, numpy_steps
from repertory.experience.rows import Array
from repertory.system.machine import free_memory

Forward = Callable[[dict[str, Tensor]], dict[str, Tensor]]

_MOST_SIZES = 256
_LARGEST = 2**16
"""Elements that an operation makes. With more, its fixed cost no longer matters."""
_MOST_COMPILED_SIZES = 2
_COMPILER_BYTES = 2**29
"""An actor's pod may have little to spare."""


class TracedInference:
    """Each size of batch has its own trace, which sees new weights if they are loaded in place."""

    def __init__(self, forward: Forward) -> None:
        self._forward = forward
        self._steps: dict[int, _TracedStep] = {}

    def __call__(self, inputs: Mapping[str, Array], size: int) -> dict[str, Array] | None:
        """The outputs for a batch of this size, or None if torch has to compute them."""
        step = self._steps.get(size)
        if step is None and len(self._steps) == _MOST_SIZES:
            return None
        if step is None or not step.is_current:
            step = self._steps[size] = _TracedStep(self._forward, inputs)
        return step.run(inputs) if step.is_possible else None


class CompiledInference:
    """Likewise for the first few sizes. Each is compiled once it has taken long enough in torch."""

    def __init__(self, forward: Forward) -> None:
        self._forward = forward
        self._steps: dict[int, tuple[dict[str, Array], Callable[[], dict[str, Tensor]]]] = {}

    @cached_property
    def _room(self) -> int:
        """Found at the first step, when the environments have taken their memory."""
        return _MOST_COMPILED_SIZES if free_memory() > _COMPILER_BYTES else 0

    def __call__(self, inputs: Mapping[str, Array], size: int) -> dict[str, Array] | None:
        if size not in self._steps:
            if len(self._steps) == self._room:
                return None
            arrays = {name: np.array(array, order="C") for name, array in inputs.items()}
            tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
            recorder = CompilingRecorder(at_once=False, warns=False)
            self._steps[size] = arrays, recorder.record(partial(self._forward, tensors))
        arrays, step = self._steps[size]
        for name, array in arrays.items():
            array[...] = inputs[name]
        with torch.no_grad():
            return {name: tensor.numpy().copy() for name, tensor in step().items()}


class _TracedStep:
    def __init__(self, forward: Forward, example: Mapping[str, Array]) -> None:
        self._inputs = {name: np.array(array, order="C") for name, array in example.items()}
        tensors = {name: torch.from_numpy(array) for name, array in self._inputs.items()}
        # Tracing draws no numbers for good, so that it does not matter when it happens.
        with torch.no_grad(), torch.random.fork_rng([]), KeptTrace() as trace:
            outputs = forward(tensors)
        self._outputs = {name: tensor.numpy() for name, tensor in outputs.items()}
        self._read = [(tensor.numpy(), value) for tensor, value in trace.read]
        made = (tensor for number, tensor in trace.tensors.items() if number not in trace.given)
        self.is_possible = not trace.obstacle and all(x.numel() <= _LARGEST for x in made)
        self._steps = numpy_steps(trace) if self.is_possible else []

    @property
    def is_current(self) -> bool:
        """Whether the values on which the policy's Python branched are still the same."""
        return all(array.item() == value for array, value in self._read)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        for name, array in self._inputs.items():
            array[...] = inputs[name]
        with np.errstate(all="ignore"):  # As in torch.
            for step in self._steps:
                step()
        return {name: array.copy() for name, array in self._outputs.items()}
