"""A policy that takes hardware over from a controller starts as its clone.

The controller acts until the first update, so all rows of the first batch are its own. A critic
that knows nothing yet would soon undo the clone, so off-policy the imitation fades only slowly.
"""

from typing import TYPE_CHECKING, cast

import numpy as np
from gymnasium.spaces import Box

from repertory.errors import InputError
from repertory.experience.rows import CORRECTED, Rows, is_step
from repertory.extend import Batch, Clock, Config, Policy, Spaces, Start, Transform, Update
from repertory.extend.batch import IS_CORRECTED
from repertory.transforms.imitator import Imitator

if TYPE_CHECKING:
    from repertory.agent.plan import Plan

_LEARNING_RATE = 1e-3
_FADING_STEPS = 1_000
"""The algorithm's gradient steps, without spare ones."""


class Handover(Transform):
    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        self._first: Batch | None = None

    def check(self, plan: "Plan", is_new: bool) -> None:
        kind = type(cast(Policy, plan.policy()))
        if kind.appraise is Policy.appraise and not isinstance(self.spaces.action, Box):
            raise InputError(
                f"{kind.__name__} cannot imitate the controller that it is to take over from. Give "
                "it an `appraise` with a `log_prob` or a `value`."
            )

    def on_start(self, start: Start) -> None:
        self._imitator = Imitator(start.policy, self.config)
        self._is_on_policy = start.plan.layout.is_queue

    def on_windows(self, windows: Rows, rng: np.random.Generator) -> Rows:
        """The controller's steps are left out of a policy gradient, as an operator's are."""
        is_controllers = is_step(windows["flags"]) & (windows["version"] == 0)
        if not (self._is_on_policy and is_controllers.any()):
            return windows
        windows = windows.copy()
        windows["flags"][is_controllers] |= CORRECTED
        return windows

    def on_batch(self, batch: Batch, clock: Clock) -> Batch:
        if not clock.gradient_steps:
            self._first = batch
            self._imitate(self.config.cloning_steps, _LEARNING_RATE)
        return batch

    def after_update(self, update: Update, clock: Clock) -> None:
        strength = 1 - clock.due_gradient_steps / _FADING_STEPS
        if self._is_on_policy or strength <= 0:
            self._first = None
        self._imitate(update.gradient_steps, strength * _LEARNING_RATE)

    def _imitate(self, steps: int, rate: float) -> None:
        if batch := self._first:
            is_shown = batch.is_step | batch.fields.get(IS_CORRECTED, False)
            for _ in range(steps):
                self._imitator.descend(self._imitator.loss(batch, is_shown), rate)
