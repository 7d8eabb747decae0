"""Batches from the demonstrations alone. The replay service only passes evaluations on."""

from repertory.extend.interface import Clock
from repertory_learner.modes.online import News, ReplaySource


class Offline(ReplaySource):
    def poll(self, is_wanted: bool) -> News:
        news = super().poll(is_wanted=False)
        news.has_batch = is_wanted and not news.is_broken
        return news

    def learn(self, clock: Clock) -> None:
        training = self._training
        windows = self._shaping.shown(training.plan.layout.spec.fetch_windows)
        training.learn(self._shaping.batch(windows), clock)
        self._sessions[0].publish(training.weights)
