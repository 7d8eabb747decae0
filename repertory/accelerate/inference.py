"""Traces a policy's exploring step, and then runs it in NumPy, whose operations cost less.

That needs no compiler. Random numbers still come from torch.
"""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from repertory.accelerate.numpy_steps import KeptTrace, numpy_steps
from repertory.experience.rows import Array

Forward = Callable[[dict[str, Tensor]], dict[str, Tensor]]

_MOST_SIZES = 256
_LARGEST = 2**16
"""Elements that an operation makes. With more, its fixed cost no longer matters."""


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
