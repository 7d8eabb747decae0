"""Offline: batches come from a log alone. The replay service only passes evaluations on."""

from repertory.extend.interface import Clock
from repertory_learner.modes.assembly import BatchAssembly
from repertory_learner.modes.shards import Shards
from repertory_learner.modes.source import News, Source
from repertory_learner.training import Training


class OfflineSource(Source):
    def __init__(self, training: Training, shards: Shards) -> None:
        super().__init__(training, shards)
        self._assembly = BatchAssembly(training)

    def poll(self, is_wanted: bool) -> News:
        is_broken = self.shards.is_broken()
        return News(has_batch=is_wanted and not is_broken, is_broken=is_broken)

    def learn(self, clock: Clock) -> None:
        training = self._training
        windows = self._assembly.logged(training.plan.layout.spec.fetch_windows)
        training.learn(self._assembly.batch(windows), clock)
        self.shards.sessions[0].publish(training.weights)
