"""Runs a policy on batches of NumPy observations, and moves its weights to and from bytes."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor, nn

from repertory.accelerate.inference import CompiledInference, TracedInference
from repertory.errors import InputError
from repertory.evaluation.play import Player
from repertory.experience.rows import FIRST, IDLE, Array
from repertory.extend.interface import Policy, Situation
from repertory.networks.devices import keep_float32_exact, obstacle_on
from repertory.networks.frozen import frozen_parts
from repertory.spaces.agent import Observations, Spaces
from repertory.transport.weights import Weights

State: TypeAlias = dict[str, Array]
"""A module's tensors, off their device, so that they load anywhere."""

CPU = torch.device("cpu")

_STREAMS, _CARRY = "streams", "carry"
"""Their names beside the observations, which all start with `observation`."""


def actor_device(name: str) -> torch.device:
    """The one that `collect.device` names, if this machine has it."""
    device = torch.device(name)
    if device != CPU and (device.index or 0) >= (found := torch.cuda.device_count()):
        raise InputError(
            f"collect.device is {name}, but torch finds {found} CUDA devices where this actor "
            "runs. Give it that device and a CUDA build of torch, or set collect.device to cpu."
        )
    if device != CPU and (obstacle := obstacle_on(device)):
        raise InputError(
            f"collect.device is {name}, but torch cannot compute there: {obstacle}. Install a "
            "build of torch that has kernels for this GPU, or set collect.device to cpu."
        )
    keep_float32_exact()
    return device


def snapshot(module: nn.Module, copies: dict[int, Array] | None = None) -> State:
    """Snapshots that are given the same `copies` have one array for each frozen tensor."""
    copies, state = {} if copies is None else copies, {}
    frozen = {
        id(tensor)
        for part in frozen_parts(module)
        for tensor in part.state_dict(keep_vars=True).values()
    }
    for name, tensor in module.state_dict(keep_vars=True).items():
        if (array := copies.get(id(tensor))) is None:
            copy = tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
            array = copy.numpy()
        if id(tensor) in frozen:
            copies[id(tensor)] = array
        state[name] = array
    return state


def restore(module: nn.Module, state: Mapping[str, Array]) -> None:
    module.load_state_dict({name: torch.from_numpy(array) for name, array in state.items()})


def encode(state: State) -> bytes:
    return safetensors.numpy.save(state)


def carried(before: Array, after: Array, flags: Array) -> Array:
    """What streams carry into the row with these flags, given what the last step made of it."""
    if not before.size:
        return before
    flags = flags[:, None]
    return np.where(flags & FIRST, 0, np.where(flags & IDLE, before, after))


class Acting:
    """Runs a policy. Each stream's carry is passed in and out: recurrent state, then scratch."""

    _loaded: Mapping[str, bytes] = {}
    """The digest of each tensor that was last loaded."""

    def __init__(
        self,
        policy: Policy,
        spaces: Spaces,
        exploit: Callable[[Situation], Tensor] | None = None,
        device: torch.device = CPU,
        is_traced: bool = False,
    ) -> None:
        """`exploit` takes the place of the policy's own. The policy is moved to `device`.

        `is_traced` lets it explore from a trace, so its Python must do the same at every step.
        """
        # On the CPU, arrays and tensors share their memory, and nothing is copied.
        self._device = None if device == CPU else device
        self._to_tensor: Callable[[Array], Tensor] = torch.from_numpy
        self._to_array: Callable[[Tensor], Array] = Tensor.numpy
        if self._device:
            policy.to(device)
            self._to_tensor, self._to_array = partial(torch.tensor, device=device), _to_host
        self._policy: nn.Module = policy.requires_grad_(False).eval()
        self._explore, self._exploit = policy.explore, exploit or policy.exploit
        self._features, self._torso = policy.features.forward, policy.torso
        self._spaces = spaces
        self._carry_size = policy.torso.state_size + policy.scratch_size
        self._nothing = torch.empty(0, device=device)
        has_cnn = any(isinstance(module, nn.Conv2d) for module in policy.modules())
        inference = CompiledInference if has_cnn else TracedInference
        self._traced = inference(self._explored) if is_traced else None

    def load(self, weights: Weights) -> None:
        state = {name: torch.from_numpy(array) for name, array in weights.state().items()}
        digests = weights.tensor_digests()
        if unchanged := {name for name, _ in digests.items() & self._loaded.items()}:
            # torch skips the copying of a tensor onto itself. A buffer may have been written to.
            state |= {name: p for name, p in self._parameters.items() if name in unchanged}
        self._policy.load_state_dict(state)
        self._loaded = digests

    @cached_property
    def _parameters(self) -> dict[str, nn.Parameter]:
        return dict(self._policy.named_parameters())

    def empty_carry(self, streams: int) -> Array:
        return np.zeros((streams, self._carry_size), np.float32)

    def explore(
        self, observations: Observations, carry: Array, streams: Tensor
    ) -> tuple[dict[str, Array], Array]:
        """The outputs include the `state` that an LSTM met the observations with."""
        inputs = {**observations, _STREAMS: streams.numpy()}
        if self._carry_size:
            inputs[_CARRY] = carry.copy()
        outputs = self._traced(inputs, len(carry)) if self._traced else None
        if outputs is None:
            with torch.inference_mode():
                found = self._explored({name: self._to_tensor(x) for name, x in inputs.items()})
                outputs = {name: self._to_array(x) for name, x in found.items()}
        if self._torso.state_size:
            outputs["state"] = carry[:, : self._torso.state_size]
        return outputs, outputs.pop(_CARRY, carry)

    def exploit(self, observations: Observations, carry: Array) -> tuple[Array, Array]:
        with torch.inference_mode():
            tensors = {name: self._to_tensor(array) for name, array in observations.items()}
            tensors[_STREAMS] = torch.zeros(len(carry), dtype=torch.int64, device=self._device)
            if not self._carry_size:
                return self._to_array(self._exploit(self._situation(tensors))), carry
            tensors[_CARRY] = after = self._to_tensor(carry.copy())
            return self._to_array(self._exploit(self._situation(tensors))), self._to_array(after)

    def situation_of(self, observations: Observations, carry: Array) -> tuple[Situation, Array]:
        """On the CPU, with the carry that it writes into."""
        arrays = {**observations, _STREAMS: np.zeros(len(carry), np.int64), _CARRY: carry.copy()}
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return self._situation(tensors), arrays[_CARRY]

    def act_as_trained(
        self, observations: Observations, carry: Array, streams: Tensor | None
    ) -> tuple[Array, Array]:
        """No opponent takes an agent's place. It explores if it is given the streams' numbers."""
        if streams is None:
            return self.exploit(observations, carry)
        outputs, carry = self.explore(observations, carry, streams)
        return outputs["action"], carry

    def player(self) -> Player:
        """Exploits, for one group of copies."""
        before = after = self.empty_carry(1)

        def act(observations: Observations, flags: Array) -> Array:
            nonlocal before, after
            if len(before) != len(flags):
                before = after = self.empty_carry(len(flags))
            before = carried(before, after, flags)
            action, after = self.exploit(observations, before)
            return action

        return act

    def _explored(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        outputs = self._explore(self._situation(tensors))
        return {**outputs, _CARRY: tensors[_CARRY]} if self._carry_size else outputs

    def _situation(self, tensors: dict[str, Tensor]) -> Situation:
        """Any carry among the tensors has become the next one once the policy has acted."""
        features = self._torso.embed(self._features(tensors))
        mask, streams = legal_choices(tensors, self._spaces, batch_axes=1), tensors[_STREAMS]
        if not self._carry_size:
            return Situation(features, mask, streams, self._nothing)
        state, scratch = tensors[_CARRY].tensor_split([self._torso.state_size], dim=1)
        if self._torso.state_size:
            goes_on = torch.zeros(1, len(streams), dtype=torch.bool, device=self._device)
            features, state[:] = self._torso.recall(features, goes_on, state)
        return Situation(features, mask, streams, scratch)


def _to_host(tensor: Tensor) -> Array:
    return tensor.cpu().numpy()


def legal_choices(fields: Mapping[str, Tensor], spaces: Spaces, batch_axes: int) -> Tensor | None:
    """[*batch, choices]. In a stack of frames, the newest mask counts."""
    if spaces.mask is None:
        return None
    parts = [fields[name].flatten(batch_axes)[..., -n:] for name, n in spaces.mask_fields.items()]
    return torch.cat(parts, dim=-1) != 0
