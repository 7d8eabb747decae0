"""Runs a policy on batches of NumPy observations, and moves its weights to and from bytes."""

from collections.abc import Mapping
from typing import TypeAlias

import safetensors.numpy
import torch
from torch import Tensor, nn

from repertory.algorithms.interface import Policy
from repertory.rows import Array
from repertory.spaces import Observations

State: TypeAlias = dict[str, Array]
"""A module's tensors, off their device, so that they load anywhere."""


def snapshot(module: nn.Module) -> State:
    return {name: t.to("cpu", copy=True).numpy() for name, t in module.state_dict().items()}


def restore(module: nn.Module, state: Mapping[str, Array]) -> None:
    module.load_state_dict({name: torch.from_numpy(array) for name, array in state.items()})


def encode(state: State) -> bytes:
    return safetensors.numpy.save(state)


class Acting:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy.requires_grad_(False)
        self._features = policy.features.forward

    def load_encoded(self, tensors: bytes) -> None:
        restore(self._policy, safetensors.numpy.load(tensors))

    def explore(self, observations: Observations) -> dict[str, Array]:
        with torch.inference_mode():
            outputs = self._policy.explore(self._encode(observations))
        return {name: tensor.numpy() for name, tensor in outputs.items()}

    def exploit(self, observations: Observations) -> Array:
        with torch.inference_mode():
            return self._policy.exploit(self._encode(observations)).numpy()

    def _encode(self, observations: Observations) -> Tensor:
        return self._features({name: torch.from_numpy(a) for name, a in observations.items()})
