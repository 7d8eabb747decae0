"""How much a policy imitates its corrections."""

import logging
import math

from torch import Tensor

from repertory.extend import Batch, Config, Policy, Update
from repertory.extend.batch import IS_CORRECTED
from repertory.networks.ranks import learners
from repertory.transforms.imitation import CannotImitate
from repertory.transforms.imitator import Imitator

log = logging.getLogger(__name__)

_STEPS_PER_SHARE = 4.0
"""Imitation's steps for each of the algorithm's, over the share of steps that are corrected."""
_MOST_STEPS = 2.0
_LEAST_STEPS = 0.01
_LEARNING_RATE = 1e-3
"""For an algorithm that does not say what its own is."""


class Lessons:
    """They grow with the share of recent steps that were corrected, and end when corrections do.

    So a policy that leans on a filter is pushed back harder, and one that its operator lets be is
    free to surpass them.
    """

    def __init__(self, policy: Policy, config: Config) -> None:
        self._imitator, self._config = Imitator(policy, config), config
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
            self._imitator.descend(loss, rate)
        return {} if loss is None else {"imitation_loss": loss.detach()}

    def _loss(self, batch: Batch) -> Tensor | None:
        if not self._can_imitate:
            return None
        try:
            return self._imitator.loss(batch, batch.fields[IS_CORRECTED])
        except CannotImitate as error:
            log.warning("%s Until then, it may come to rely on the corrections.", error)
            self._can_imitate = False
            return None
