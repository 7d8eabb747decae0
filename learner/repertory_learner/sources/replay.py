"""One learner's shards: it takes a fetch from each, trains on them as one batch, and publishes."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from repertory.extend.batch import Batch, TeamBatch
from repertory.extend.interface import Clock, Queue
from repertory.transport.rpc import Client
from repertory.v1.experience_pb2 import Report
from repertory.v1.replay_pb2 import Fetch, OpenRunRequest, OpenRunResponse
from repertory.v1.run_pb2 import Attributes, Epoch, Progress
from repertory_learner.sources.priorities import importance_weights, priorities
from repertory_learner.sources.session import Delivery, Session, open_run
from repertory_learner.sources.shaping import Shaping
from repertory_learner.training import Training
from repertory_learner.transfer import overlapped

POLL_SECONDS = 0.1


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

    def open(
        self, epoch: int, next_reports: Sequence[int], is_first: bool
    ) -> dict[int, OpenRunResponse] | None:
        """By shard. None if it is worth trying again."""
        self.close()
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
        batch = held[0].batch if len(held) == 1 else self._decode([part.fetch for part in held])
        errors, replay = training.learn(batch, clock).errors, training.plan.config.replay
        if errors is not None and training.plan.mixes_demonstrations:
            errors = errors[self._shaping.fetched_places(len(errors))]
        for number, session in enumerate(self._sessions.values()):
            own = None if errors is None else errors[number :: len(held)]
            session.acknowledge(
                training.weights, priorities(own, replay) if replay.prioritized else b""
            )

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

    def _gather(self, is_wanted: bool) -> News:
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

    def _decode(self, fetches: Sequence[Fetch]) -> Batch | TeamBatch:
        """The shards' windows alternate, so that every minibatch has its share of each."""
        training, plan, weights = self._training, self._training.plan, None
        if fetches[0].probabilities:
            chances = np.stack([np.frombuffer(fetch.probabilities, "<f4") for fetch in fetches], 1)
            weights = importance_weights(chances.tobytes(), plan.config.replay, training.progress)
        parts = [plan.layout.windows(plan.layout.plain(fetch.rows)) for fetch in fetches]
        windows = parts[0] if len(parts) == 1 else np.stack(parts, 1).reshape(-1, parts[0].shape[1])
        return overlapped(lambda: self._shaping.batch(windows, weights), training.device)
