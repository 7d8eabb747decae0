"""How much a policy imitates its corrections."""

import logging
import math

import torch
from torch import Tensor

from repertory.extend import Batch, Clock, Start, Update
from repertory.extend.batch import IS_CORRECTED
from repertory.networks.ranks import averaged
from repertory.transforms.corrections.untried import are_untried
from repertory.transforms.imitation import CannotImitate
from repertory.transforms.imitator import Imitator

log = logging.getLogger(__name__)

_STEPS_PER_SHARE = 4.0
"""Imitation's steps for each of the algorithm's, over the share of steps that are corrected."""
_MOST_STEPS = 2.0
_LEAST_STEPS = 0.01
_MOST_ROWS = 1_024
_DENSE_STEPS, _SPARSE_STEPS = 6_000, 20_000
"""The gradient steps after which a critic of dense or of sparse rewards is believed."""
_DENSE_SHARE = 0.25
"""Rewards are dense if so many steps have another than the usual one."""
_LEARNING_RATE = 1e-3
"""For an algorithm that does not say what its own is."""


class Lessons:
    """They grow with the share of the latest steps that were corrected, and end when those do.

    Off-policy, the critic learns what corrections are worth. So as it gains experience, they narrow
    to those whose alternative is untried, and a poor helper does not hold the policy back.
    """

    def __init__(self, start: Start) -> None:
        self._policy, self._device = start.policy, start.device
        self._is_on_policy = start.plan.layout.is_queue
        self._usual_rate = getattr(start.plan.settings, "learning_rate", _LEARNING_RATE)
        # A policy that waits for its critics need not wait to follow its operator.
        self._held_back_steps = getattr(start.plan.settings, "policy_warmup_updates", 0)
        # Or the operator would go on correcting the noise of a policy that has long understood.
        self._imitator = Imitator(start.policy, start.plan.config, narrows_noise=True)
        self._can_imitate = True

    def teach(self, batch: Batch | None, update: Update, clock: Clock) -> dict[str, Tensor]:
        """Returns metrics. A learner that has no corrections still joins its group's steps."""
        amount = update.gradient_steps * min(_STEPS_PER_SHARE * clock.corrected_share, _MOST_STEPS)
        if amount < _LEAST_STEPS:
            return {}
        is_shown, share = None, torch.zeros((), device=self._device)
        if batch:
            is_shown, share = self._shown(batch, clock)
        amount *= float(averaged(share))
        rate = update.metrics.get("learning_rate", self._usual_rate)
        if clock.due_gradient_steps < self._held_back_steps:
            rate = self._usual_rate
        steps, loss = math.ceil(amount), None
        for _ in range(steps):
            if batch and is_shown is not None:
                loss = self._loss(batch, is_shown)
            self._imitator.descend(loss, rate * amount / steps)
        return {} if loss is None else {"imitation_loss": loss.detach()}

    def _shown(self, batch: Batch, clock: Clock) -> tuple[Tensor | None, Tensor]:
        """The rows to imitate, if any, and which share of the corrections is like them."""
        is_corrected, device = batch.fields[IS_CORRECTED], self._device
        if self._is_on_policy:
            return is_corrected, torch.ones((), device=device)
        places = is_corrected.flatten().nonzero()[:, 0]
        places = places[torch.randperm(len(places), device=device)[:_MOST_ROWS]]
        is_kept = torch.rand(len(places), device=device) >= _critics_experience(batch, clock)
        is_kept |= are_untried(self._policy, batch, is_corrected, places)
        is_shown = torch.zeros_like(is_corrected)
        is_shown.view(-1)[places] = is_kept
        return is_shown if is_kept.any() else None, is_kept.float().mean()

    def _loss(self, batch: Batch, is_shown: Tensor) -> Tensor | None:
        if not self._can_imitate:
            return None
        try:
            return self._imitator.loss(batch, is_shown)
        except CannotImitate as error:
            log.warning("%s Until then, it may come to rely on the corrections.", error)
            self._can_imitate = False
            return None


def _critics_experience(batch: Batch, clock: Clock) -> Tensor:
    """From 0 to 1 or more. A policy that heeds its critic sooner falls behind its operator."""
    rewards = batch.reward[batch.is_step]
    density = ((rewards != rewards.median()).float().mean() / _DENSE_SHARE).clamp(max=1)
    return clock.due_gradient_steps * (density / _DENSE_STEPS).clamp(min=1 / _SPARSE_STEPS)
