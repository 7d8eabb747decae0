"""Online: a learner takes a fetch from each of its shards, trains on them, and publishes."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from repertory.experience.rows import Array, Rows
from repertory.extend.batch import Batch, TeamBatch
from repertory.extend.interface import Clock
from repertory.runs.folder import RunFolder
from repertory.v1.experience_pb2 import Report
from repertory.v1.replay_pb2 import Fetch
from repertory_learner.hardware.transfer import overlapped
from repertory_learner.modes import leftovers
from repertory_learner.modes.assembly import BatchAssembly
from repertory_learner.modes.priorities import importance_weights, priorities
from repertory_learner.modes.session import Delivery
from repertory_learner.modes.shards import Opened, Shards
from repertory_learner.modes.source import News, Source
from repertory_learner.training import Training

_DRAIN_SECONDS = 6.0
"""The service gives up on the actors sooner, so this is for a service that hangs."""


class OnlineSource(Source):
    def __init__(self, training: Training, shards: Shards) -> None:
        super().__init__(training, shards)
        self._held: dict[int, Delivery] = {}
        self._assembly = BatchAssembly(training, min(shards.clients))
        self._has_queue = training.plan.layout.is_queue
        self._is_halted = self._is_drained = False
        self.left: Rows | None = None
        """The windows that were in the queue at a stop, and have yet to be trained on."""

    def take_up(self, folder: RunFolder) -> None:
        training = self._training
        if self._has_queue:
            version, warn = training.counters.version, training.warnings.add
            self.left = leftovers.load(folder.path, training.plan, version, warn)

    def open(self, epoch: int, next_reports: Sequence[int], is_first: bool) -> Opened | None:
        self._is_halted = self._is_drained = False
        if is_first and self._has_queue:
            # A checkpoint's positions may be of an older epoch, and all that is left is dropped.
            next_reports = [0] * len(next_reports)
        if len(self.shards.clients) > 1:
            return self.shards.open(epoch, next_reports, is_first)
        # A lone shard's fetch is decoded and moved to the device while the last one trains.
        return self.shards.open(epoch, next_reports, is_first, lambda fetch: self._decode([fetch]))

    def close(self, grace: float = 0.0) -> None:
        super().close(grace)
        self._held = {}

    def poll(self, is_wanted: bool) -> News:
        for session in self.shards.sessions.values():
            session.publish_withheld()
        news = self._gather(is_wanted)
        if is_wanted and not (news.reports or news.has_batch or news.is_broken):
            self.shards.wait()
            news = self._gather(is_wanted)
        return news

    def learn(self, clock: Clock) -> None:
        training, sessions = self._training, self.shards.sessions
        if clock.is_spare:
            held = [session.take_spare() for session in sessions.values()]
        else:
            held = [self._held.pop(shard) for shard in sessions]
        for batch in self._batches(held):
            errors = training.learn(batch, clock).errors
        replay = training.plan.config.replay
        each = [b""] * len(sessions)
        if replay.prioritized:
            fetched = priorities(errors, replay)
            fetched = fetched[self._assembly.fetched_places(len(fetched))]
            each = [fetched[number :: len(each)].tobytes() for number in range(len(each))]
        for session, its_priorities in zip(sessions.values(), each, strict=True):
            acknowledge = session.acknowledge_spare if clock.is_spare else session.acknowledge
            acknowledge(training.weights, its_priorities)

    def has_only_spare(self) -> bool:
        sessions = self.shards.sessions
        has_news = any(sessions[shard].has_delivery for shard in sessions.keys() - self._held)
        is_ready = all(session.has_spare for session in sessions.values())
        return is_ready and not (has_news or self._is_drained)

    def halt(self) -> None:
        """In lockstep, actors wait for the learner anyway, and leave no rollout unfinished."""
        if not (self._is_halted or self._training.plan.config.lockstep):
            self._is_halted = True
            for session in self.shards.sessions.values():
                session.halt()

    def drain(self, folder: RunFolder, is_stop: bool) -> list[Report]:
        """Unless it `is_stop`, the run has reached its budget or its target, and counts no more.

        A buffer still takes the steps then, in case the run is given a larger budget.
        """
        training, plan = self._training, self._training.plan
        if not is_stop and self._has_queue and self.left is None:
            leftovers.remove(folder.path)
        if not is_stop and (self._has_queue or plan.config.lockstep):
            return []
        reports = self.drain_shards()
        if self._has_queue:
            try:
                leftovers.save(folder.path, self.left, plan, training.counters.version)
            except OSError as error:  # The checkpoint matters more, and is still to be tried.
                lost = f"The steps in the queue could not be saved ({error.strerror})."
                training.warnings.add(lost)
        counted = training.counters.next_reports(plan.config.replay.shards)
        return [r for r in reports if r.position >= counted[r.shard]] if is_stop else []

    def drain_shards(self) -> list[Report]:
        """Returns the reports that were not acknowledged. A queue's windows are added to `left`."""
        if self._is_drained:
            return []
        self._is_drained, self._held = True, {}
        for session in self.shards.sessions.values():
            session.drain()
        deadline, reports = time.monotonic() + _DRAIN_SECONDS, []
        for shard, session in self.shards.sessions.items():
            fetches = session.leftovers(max(deadline - time.monotonic(), 0))
            for report in (report for fetch in fetches for report in fetch.reports):
                report.shard = shard
                reports.append(report)
            self._add_left(b"".join(fetch.rows for fetch in fetches))
        return reports

    def _add_left(self, rows: bytes) -> None:
        if rows:
            self.left = leftovers.joined(self.left, rows, self._training.plan)

    def _gather(self, is_wanted: bool) -> News:
        news = News(is_broken=self.shards.is_broken())
        if news.is_broken or self._is_drained or not is_wanted:
            return news
        for shard, session in self.shards.sessions.items():
            if shard not in self._held and (delivery := session.take()):
                for report in delivery.fetch.reports:
                    report.shard = shard
                news.reports += delivery.fetch.reports
                if delivery.batch is None:
                    session.acknowledge(None)
                else:
                    self._held[shard] = delivery
        news.has_batch = len(self._held) == len(self.shards.clients)
        news.owed_fetches = min((own.fetch.owed_fetches for own in self._held.values()), default=0)
        return news

    def _batches(self, held: Sequence[Delivery]) -> Iterator[Batch | TeamBatch]:
        """One, except for the first fetch after a stop."""
        fetches = [delivery.fetch for delivery in held]
        if self.left is None:
            yield held[0].batch if len(held) == 1 else self._decode(fetches)
            return
        left, self.left = self.left, None
        for windows, weights in leftovers.dealt(left, *self._windows(fetches)):
            yield self._batch(windows, weights)

    def _decode(self, fetches: Sequence[Fetch]) -> Batch | TeamBatch:
        return self._batch(*self._windows(fetches))

    def _batch(self, windows: Rows, weights: Array | None) -> Batch | TeamBatch:
        return overlapped(lambda: self._assembly.batch(windows, weights), self._training.device)

    def _windows(self, fetches: Sequence[Fetch]) -> tuple[Rows, Array | None]:
        """The shards' windows alternate, so that every minibatch has its share of each."""
        training, plan, weights = self._training, self._training.plan, None
        if fetches[0].probabilities:
            chances = np.stack([np.frombuffer(fetch.probabilities, "<f4") for fetch in fetches], 1)
            weights = importance_weights(chances.tobytes(), plan.config.replay, training.progress)
        if any(fetch.weights for fetch in fetches):
            ones = np.ones(plan.layout.spec.fetch_windows, np.float32)
            each = [np.frombuffer(f.weights, "<f4") if f.weights else ones for f in fetches]
            weights = np.stack(each, 1).ravel() * (1 if weights is None else weights)
            weights /= weights.mean()
        parts = [plan.layout.windows(plan.layout.plain(fetch.rows)) for fetch in fetches]
        windows = parts[0] if len(parts) == 1 else np.stack(parts, 1).reshape(-1, parts[0].shape[1])
        return windows, weights
