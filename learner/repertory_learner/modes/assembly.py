"""Makes a batch of fetched windows: mixes logged ones in, and applies the transforms."""

import numpy as np

from repertory.experience.rows import Array, Rows
from repertory.extend.batch import Batch, TeamBatch
from repertory_learner.training import Training


class BatchAssembly:
    def __init__(self, training: Training, shard: int = 0) -> None:
        """`shard` keeps the random numbers of a group's learners apart."""
        self._training = training
        self._plan = training.plan
        self._rng = np.random.default_rng(
            [self._plan.config.seed, training.counters.version, shard]
        )

    def batch(self, windows: Rows, weights: Array | None = None) -> Batch | TeamBatch:
        if weights is None:
            weights = np.ones(len(windows), np.float32)
        if self._plan.mixes_log:
            windows, weights = self._mixed(windows, weights)
        return self._training.transforms.batch(windows, weights, self._training.device, self._rng)

    def logged(self, count: int) -> Rows:
        """Draws so many windows from the log."""
        assert self._training.log is not None
        return self._training.log.draw(count, self._plan.layout.window, self._rng)

    def fetched_places(self, count: int) -> Array:
        """Of a batch's windows, those that came from the replay service.

        Beside logged ones they are 0, 3, 4, 7, 8 and so on. That is half of every minibatch, and
        half of every second window, in case a transform changes those.
        """
        places = np.arange(count)
        return places[np.isin(places % 4, (0, 3))] if self._plan.mixes_log else places

    def _mixed(self, fetched: Rows, weights: Array) -> tuple[Rows, Array]:
        windows = self.logged(2 * len(fetched))
        all_weights = np.ones(len(windows), np.float32)
        places = self.fetched_places(len(windows))
        windows[places], all_weights[places] = fetched, weights
        return windows, all_weights
