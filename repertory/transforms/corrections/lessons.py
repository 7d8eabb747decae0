"""Gradient steps that imitate corrections, between the updates of any algorithm."""

import logging
import math
from dataclasses import replace
from functools import cached_property

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from repertory.extend import Adam, Batch, Config, Policy, Update
from repertory.extend.batch import IS_CORRECTED
from repertory.networks.distributions import ActionScale
from repertory.networks.ranks import learners
from repertory.spaces.actions import choices
from repertory.transforms.imitation import CannotImitate, imitating_parameters, imitation_loss

log = logging.getLogger(__name__)

_STEPS_PER_SHARE = 4.0
"""Imitation's steps for each of the algorithm's, over the share of steps that are corrected."""
_MOST_STEPS = 2.0
_LEAST_STEPS = 0.01
_MINIBATCH_ROWS = 128
_LEARNING_RATE = 1e-3
"""For an algorithm that does not say what its own is."""


class Lessons:
    """They grow with the share of recent steps that were corrected, and end when corrections do.

    So a policy that leans on a filter is pushed back harder, and one that its operator lets be is
    free to surpass them.
    """

    def __init__(self, policy: Policy, config: Config) -> None:
        self._policy, self._config = policy, config
        self._parameters = imitating_parameters(policy)
        self._can_imitate = True

    def teach(self, batch: Batch | None, update: Update, share: float) -> dict[str, Tensor]:
        """Returns metrics. A learner that has no corrections still joins its group's steps."""
        amount = update.gradient_steps * min(_STEPS_PER_SHARE * share, _MOST_STEPS)
        if amount < _LEAST_STEPS or (batch is None and learners() == 1):
            return {}
        steps = math.ceil(amount)
        usual = getattr(self._config.algo, "learning_rate", _LEARNING_RATE)
        rate = update.metrics.get("learning_rate", usual) * amount / steps
        for _ in range(steps):
            loss = self._loss(batch) if batch else None
            self._descend(loss, rate)
        return {} if loss is None else {"imitation_loss": loss.detach()}

    def _loss(self, batch: Batch) -> Tensor | None:
        if not self._can_imitate:
            return None
        part = self._minibatch(batch)
        try:
            losses = imitation_loss(self._policy, part, self._random_choices(part))
        except CannotImitate as error:
            log.warning("%s Until then, it may come to rely on the corrections.", error)
            self._can_imitate = False
            return None
        return losses[part.is_step].mean()

    def _minibatch(self, batch: Batch) -> Batch:
        """Its steps are corrected rows. A recurrent network gets their whole windows."""
        is_corrected = batch.fields[IS_CORRECTED]
        places = is_corrected.nonzero()
        is_recurrent = batch.inputs.state is not None
        size = getattr(self._config.algo, "batch_size", _MINIBATCH_ROWS)
        count = math.ceil(min(size, _MINIBATCH_ROWS) / (len(is_corrected) if is_recurrent else 1))
        rows, windows = places[torch.randint(len(places), (count,), device=places.device)].T

        def chosen(tensor: Tensor) -> Tensor:
            return tensor[:, windows] if is_recurrent else tensor[rows, windows][None]

        action = self._within_reach(chosen(batch.action))
        inputs = batch.inputs.map(chosen)
        return replace(batch, inputs=inputs, action=action, is_step=chosen(is_corrected))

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

    def _descend(self, loss: Tensor | None, rate: float | Tensor) -> None:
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
