"""The base of trainers that follow gradients."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from repertory.accelerate.choice import choose
from repertory.accelerate.updates import AcceleratedFit
from repertory.config.schema import Config
from repertory.extend.batch import Batch
from repertory.extend.interface import Clock, Trainer, Update
from repertory.extend.settings import GradientSettings
from repertory.networks.ranks import learners


class GradientTrainer(Trainer):
    """A trainer whose subclass writes `fit` in place of `update`, as the built-in ones do.

    `fit` may be compiled or replayed as a CUDA graph, which freezes Python's values. So it sees no
    clock, and has `scheduled` and `is_due` instead.
    """

    def __init__(
        self, settings: GradientSettings, config: Config, period: int = 1, tells_spare: bool = False
    ) -> None:
        """`period` is the number of gradient steps from one that `is_due` to the next.

        With `tells_spare`, `fit` can read from `is_spare` whether its update is a spare one.
        """
        super().__init__()
        self.settings = settings
        self._run_config = config
        self._period = period
        self._first_due = 0
        self._tells_spare = tells_spare
        self.is_spare = False
        self._schedule_factor = nn.Buffer(torch.ones(()), persistent=False)
        self._warmup_factor = nn.Buffer(torch.ones(()), persistent=False)

    @abstractmethod
    def fit(self, batch: Any) -> Update:
        """Trains on one batch."""

    def scheduled(self, learning_rate: float) -> Tensor:
        """The learning rate for this update, after `algo.schedule`."""
        return learning_rate * self._schedule_factor

    def policy_rate(self) -> Tensor:
        """The scheduled `algo.learning_rate`, held back during any `algo.policy_warmup_updates`."""
        return self.scheduled(self.settings.learning_rate) * self._warmup_factor

    def is_due(self, step: int) -> bool:
        """Whether this update's gradient step of that number, from 0, completes a period."""
        return step % self._period == self._first_due

    def update(self, batch: Batch, clock: Clock) -> Update:
        settings = self.settings
        decayed = settings.decay**clock.due_gradient_steps
        factors = {"constant": 1.0, "linear": 1 - clock.progress, "multiplicative": decayed}
        self._schedule_factor.fill_(factors[settings.schedule])
        if warmup := getattr(settings, "policy_warmup_updates", 0):
            # Squared, since a few of Adam's steps can drive a policy to its bounds.
            self._warmup_factor.fill_(min(clock.due_gradient_steps / warmup, 1) ** 2)
        self._first_due = -(clock.gradient_steps + 1) % self._period
        self.is_spare = self._tells_spare and clock.is_spare
        # Updates that `fit` cannot tell apart share a recording.
        first_due = min(self._first_due, getattr(settings, "updates_per_fetch", 1))
        update: Update = self._accelerated_fit(batch, (first_due, self.is_spare))
        return update

    @cached_property
    def _accelerated_fit(self) -> AcceleratedFit:
        """Made at the first update, since a learner joins its group after it has its trainer."""
        device = self._schedule_factor.device
        chosen = choose(self._run_config, self.settings, device, learners())
        return AcceleratedFit(self.fit, chosen, device)
