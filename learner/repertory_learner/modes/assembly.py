"""Makes a batch of fetched windows: adds demonstrations to them, and gives them new goals."""

import numpy as np

from repertory.experience.rows import Array, Rows
from repertory.extend.batch import Batch, TeamBatch
from repertory.transforms.hindsight.relabelling import check_rewards, relabelled
from repertory.transforms.hindsight.rules import goal_rules
from repertory_learner.hardware.transfer import to_batch
from repertory_learner.training import Training


class Shaping:
    def __init__(self, training: Training, shard: int = 0) -> None:
        """`shard` keeps the random numbers of a group's learners apart."""
        self._training, self._plan, config = training, training.plan, training.plan.config
        self._rng = np.random.default_rng([config.seed, training.counters.version, shard])
        index = config.collect.streams + shard
        self._rules = goal_rules(config.env, index) if config.replay.hindsight else None

    def batch(self, windows: Rows, weights: Array | None = None) -> Batch | TeamBatch:
        if self._plan.mixes_demonstrations:
            is_own = _own_places(2 * len(windows))
            mixed, ones = self.shown(len(is_own)), np.ones(len(is_own), np.float32)
            mixed[is_own], ones[is_own] = windows, 1 if weights is None else weights
            windows, weights = mixed, ones
        if self._rules:
            if self._plan.config.revision > 1:
                check_rewards(windows, self._rules)
            windows = relabelled(windows, self._rules, self._rng)
        return to_batch(windows, self._plan, self._training.device, weights)

    def shown(self, count: int) -> Rows:
        """So many windows of the demonstrations."""
        assert self._training.demonstrations is not None
        return self._training.demonstrations.sample(count, self._plan.layout.window, self._rng)

    def fetched_places(self, count: int) -> Array:
        """Of a batch's windows, those that came from the replay service."""
        return np.flatnonzero(_own_places(count))


def _own_places(count: int) -> Array:
    """Half of every minibatch, and half of every second window, which a symmetry mirrors."""
    return np.asarray((np.arange(count) + 1) // 2 % 2 == 0)
