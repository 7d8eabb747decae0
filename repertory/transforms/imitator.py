"""Gradient steps that imitate some rows, between the updates of any algorithm."""

import math
from dataclasses import replace
from functools import cached_property

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from repertory.extend import Adam, Batch, Config, Policy
from repertory.networks.distributions import ActionScale
from repertory.spaces.actions import choices
from repertory.transforms.imitation import imitating_parameters, imitation_loss

_MINIBATCH_ROWS = 128
_RULED_OUT = 1e8
"""A loss beyond this is that of an action which the mask forbids, and which cannot be learned."""


class Imitator:
    def __init__(self, policy: Policy, config: Config, narrows_noise: bool = False) -> None:
        self._policy, self._config, self._narrows_noise = policy, config, narrows_noise
        self._parameters = imitating_parameters(policy)

    def loss(self, batch: Batch, is_shown: Tensor) -> Tensor:
        """That of a minibatch of the rows that are shown. Raises CannotImitate."""
        part = self._minibatch(batch, is_shown)
        losses = imitation_loss(self._policy, part, self._random_choices(part), self._narrows_noise)
        is_legal = losses < _RULED_OUT
        return torch.where(is_legal, losses, 0)[part.is_step].mean()

    def _minibatch(self, batch: Batch, is_shown: Tensor) -> Batch:
        """Its steps are rows that are shown. A recurrent network gets their whole windows."""
        places = is_shown.nonzero()
        is_recurrent = batch.inputs.state is not None
        size = getattr(self._config.algo, "batch_size", _MINIBATCH_ROWS)
        count = math.ceil(min(size, _MINIBATCH_ROWS) / (len(is_shown) if is_recurrent else 1))
        rows, windows = places[torch.randint(len(places), (count,), device=places.device)].T

        def chosen(tensor: Tensor) -> Tensor:
            return tensor[:, windows] if is_recurrent else tensor[rows, windows][None]

        action = self._within_reach(chosen(batch.action))
        inputs = batch.inputs.map(chosen)
        return replace(batch, inputs=inputs, action=action, is_step=chosen(is_shown))

    def _within_reach(self, action: Tensor) -> Tensor:
        """A correction may lie beyond what a residual can add to its controller."""
        space = self._policy.features.spaces.action
        if not (self._config.residual and isinstance(space, Box)):
            return action
        scale = ActionScale(space).to(action.device)
        return scale.to_env(scale.to_unit(action).clamp(-1, 1)).view_as(action)

    def _random_choices(self, part: Batch) -> Tensor | None:
        """Rivals for a discrete action. Those in the batch would lack what a filter forbids."""
        if part.action.is_floating_point():
            return None
        action = part.action.flatten(0, 1)
        counts = action.new_tensor(choices(self._policy.features.spaces.action))
        return (torch.rand(action.shape, device=action.device) * counts).to(action.dtype)

    def descend(self, loss: Tensor | None, rate: float | Tensor) -> None:
        """All learners of a group must call it, also one that has no loss."""
        optimizer, parameters = self._optimizer, self._parameters
        gradient = torch.zeros_like(optimizer.flat)
        if loss is not None:
            parts = torch.autograd.grad(loss, parameters, materialize_grads=True)
            gradient = torch.cat([part.detach().reshape(-1) for part in parts])
        optimizer.flat.zero_()
        optimizer.step(gradient, rate)
        shifts = optimizer.flat.split_with_sizes([each.numel() for each in parameters])
        for parameter, shift in zip(parameters, shifts, strict=True):
            parameter.detach().add_(shift.view_as(parameter))

    @cached_property
    def _optimizer(self) -> Adam:
        """It moves a stand-in from zero, since the parameters belong to the trainer's optimiser."""
        size = sum(each.numel() for each in self._parameters)
        return Adam([nn.Parameter(self._parameters[0].new_zeros(size))], max_norm=None)
