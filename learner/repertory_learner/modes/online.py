"""One learner's shards: it takes a fetch from each, trains on them as one batch, and publishes."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from repertory.experience.rows import Array, Rows
from repertory.extend.batch import Batch, TeamBatch
from repertory.extend.interface import Clock, Queue
from repertory.runs.folder import RunFolder
from repertory.transport.rpc import Client
from repertory.v1.experience_pb2 import Report
from repertory.v1.replay_pb2 import Fetch, OpenRunRequest, OpenRunResponse
from repertory.v1.run_pb2 import Attributes, Epoch, Progress
from repertory_learner.hardware.transfer import overlapped
from repertory_learner.modes import leftovers
from repertory_learner.modes.assembly import Shaping
from repertory_learner.modes.priorities import importance_weights, priorities
from repertory_learner.modes.session import Delivery, Session, open_run
from repertory_learner.training import Training

POLL_SECONDS = 0.1
_DRAIN_SECONDS = 6.0
"""The service gives up on the actors sooner, so this is for a service that hangs."""


@dataclass
class News:
    reports: list[Report] = field(default_factory=list)
    has_batch: bool = False
    is_broken: bool = False
    """A new epoch is needed."""


class ReplaySource:
    def __init__(self, training: Training, run_id: str, clients: Mapping[int, Client]) -> None:
        """`clients` are by shard."""
        self._training = training
        self._run_id = run_id
        self._clients = clients
        self._sessions: dict[int, Session] = {}
        self._held: dict[int, Delivery] = {}
        self._news = threading.Event()
        self._shaping = Shaping(training, min(clients))
        self._has_queue = training.plan.collects and training.plan.layout.is_queue
        self._is_drained = False
        self.left: Rows | None = None
        """The windows that were in the queue at a stop, and have yet to be trained on."""

    def take_up(self, folder: RunFolder) -> None:
        """Reads what the last stop left in the queue."""
        training = self._training
        if self._has_queue:
            version, warn = training.counters.version, training.warnings.add
            self.left = leftovers.load(folder.path, training.plan, version, warn)

    def open(
        self, epoch: int, next_reports: Sequence[int], is_first: bool
    ) -> dict[int, OpenRunResponse] | None:
        """By shard. None if it is worth trying again."""
        self.close()
        self._is_drained = False
        training, opened, epochs = self._training, {}, {}
        if is_first and isinstance(training.plan.table, Queue):
            # A checkpoint's positions may be of an older epoch, and all that is left is dropped.
            next_reports = [0] * len(next_reports)
        for shard, client in self._clients.items():
            request = OpenRunRequest(
                spec=training.plan.spec(self._run_id, shard),
                epoch=epoch,
                weights=training.weights,
                attributes=training.attributes,
                next_report=next_reports[shard],
                env_steps=0 if shard else training.counters.env_steps,
            )
            if (response := open_run(client, request, is_first)) is None:
                return None
            opened[shard], epochs[shard] = response, Epoch(run_id=request.spec.id, number=epoch)
        # A lone shard's fetch is decoded and moved to the device while the last one trains.
        decode = (lambda fetch: self._decode([fetch])) if len(opened) == 1 else (lambda _: True)
        for shard, client in self._clients.items():
            self._sessions[shard] = Session(client, epochs[shard], decode, self.interrupt)
        return opened

    def poll(self, is_wanted: bool) -> News:
        """Waits a moment for news. Unless a batch `is_wanted`, it only sees to the connection."""
        news = self._gather(is_wanted)
        if is_wanted and not (news.reports or news.has_batch or news.is_broken):
            self._news.wait(POLL_SECONDS)
            self._news.clear()
            news = self._gather(is_wanted)
        return news

    def interrupt(self) -> None:
        """Makes `poll` return now."""
        self._news.set()

    def learn(self, clock: Clock) -> None:
        training, held = self._training, [self._held.pop(shard) for shard in self._sessions]
        for batch in self._batches(held):
            errors = training.learn(batch, clock).errors
        replay = training.plan.config.replay
        if errors is not None and training.plan.mixes_demonstrations:
            errors = errors[self._shaping.fetched_places(len(errors))]
        for number, session in enumerate(self._sessions.values()):
            own = None if errors is None else errors[number :: len(held)]
            session.acknowledge(
                training.weights, priorities(own, replay) if replay.prioritized else b""
            )

    def drain(self, folder: RunFolder, is_stop: bool) -> list[Report]:
        """Ends collecting, and keeps the steps that actors have taken. Returns those to count.

        Unless it `is_stop`, the run has reached its budget or its target, and counts no more. A
        buffer still takes the steps then, in case the run is given a larger budget.
        """
        training, plan = self._training, self._training.plan
        if not is_stop and self._has_queue and self.left is None:
            leftovers.remove(folder.path)
        is_wanted = is_stop or not (self._has_queue or plan.config.lockstep)
        if not (plan.collects and is_wanted):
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
        for session in self._sessions.values():
            session.drain()
        deadline, reports = time.monotonic() + _DRAIN_SECONDS, []
        for shard, session in self._sessions.items():
            fetches = session.leftovers(max(deadline - time.monotonic(), 0))
            for report in (report for fetch in fetches for report in fetch.reports):
                report.shard = shard
                reports.append(report)
            self._add_left(b"".join(fetch.rows for fetch in fetches))
        return reports

    @property
    def first_shard(self) -> Session | None:
        """Clients' commands come through it."""
        return self._sessions.get(0)

    def assign(self, attributes: Attributes) -> None:
        """Passes them on to the actors of every shard, now and in later epochs."""
        self._training.attributes = attributes
        for session in self._sessions.values():
            session.assign(attributes)

    def report(self, progress: Progress) -> None:
        for session in self._sessions.values():
            session.report(progress)

    def close(self, grace: float = 0.0) -> None:
        for session in self._sessions.values():
            session.close(grace)
        self._sessions, self._held = {}, {}

    def _add_left(self, rows: bytes) -> None:
        if rows:
            self.left = leftovers.joined(self.left, rows, self._training.plan)

    def _gather(self, is_wanted: bool) -> News:
        is_wanted = is_wanted and not self._is_drained
        news = News(is_broken=any(session.is_broken() for session in self._sessions.values()))
        for shard, session in () if news.is_broken or not is_wanted else self._sessions.items():
            if shard not in self._held and (delivery := session.take()):
                for report in delivery.fetch.reports:
                    report.shard = shard
                news.reports += delivery.fetch.reports
                if delivery.batch is None:
                    session.acknowledge(None)
                else:
                    self._held[shard] = delivery
        news.has_batch = is_wanted and len(self._held) == len(self._clients)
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
        return overlapped(lambda: self._shaping.batch(windows, weights), self._training.device)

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
