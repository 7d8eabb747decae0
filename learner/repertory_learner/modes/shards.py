"""One learner's sessions with its shards of the replay service, one epoch at a time."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from repertory.transport.rpc import Client
from repertory.v1.replay_pb2 import Fetch, OpenRunRequest, OpenRunResponse
from repertory.v1.run_pb2 import Attributes, Epoch, Progress
from repertory_learner.modes.publisher import Publisher
from repertory_learner.modes.session import Session, open_run
from repertory_learner.training import Training

POLL_SECONDS = 0.1

Opened = dict[int, OpenRunResponse]
"""Each shard's answer to the opening of an epoch."""


class Shards:
    def __init__(self, training: Training, run_id: str, clients: Mapping[int, Client]) -> None:
        """`clients` are by shard."""
        self.run_id = run_id
        self.clients = clients
        self.sessions: dict[int, Session] = {}
        self._training = training
        self._has_news = threading.Event()

    def open(
        self,
        epoch: int,
        next_reports: Sequence[int],
        is_first: bool,
        decode: Callable[[Fetch], Any] = lambda fetch: True,
    ) -> Opened | None:
        """None if it is worth trying again. `decode` runs on each fetch in the background."""
        training, opened, epochs = self._training, {}, {}
        for shard, client in self.clients.items():
            request = OpenRunRequest(
                spec=training.plan.spec(self.run_id, shard),
                epoch=epoch,
                weights_parts=b"".join(training.weights.digests),
                attributes=training.attributes,
                next_report=next_reports[shard],
                env_steps=0 if shard else training.counters.env_steps,
                takes_spare_fetches=training.plan.spare_fetches > 0,
            )
            if (response := open_run(client, request, is_first)) is None:
                return None
            opened[shard] = response
            epochs[shard] = Epoch(run_id=request.spec.id, number=epoch)
        plan = training.plan
        bounds_lag = plan.config.lockstep or (plan.mode.collects and plan.layout.is_queue)
        for shard, client in self.clients.items():
            publisher = Publisher(training.weights, opened[shard].held_parts, bounds_lag)
            self.sessions[shard] = Session(client, epochs[shard], publisher, decode, self.interrupt)
        return opened

    def is_broken(self) -> bool:
        """Whether a new epoch is needed."""
        return any(session.is_broken() for session in self.sessions.values())

    def wait(self) -> None:
        """Waits a moment for news."""
        self._has_news.wait(POLL_SECONDS)
        self._has_news.clear()

    def interrupt(self) -> None:
        """Makes `wait` return now."""
        self._has_news.set()

    def assign(self, attributes: Attributes) -> None:
        """Passes them on to the actors of every shard, now and in later epochs."""
        self._training.attributes = attributes
        for session in self.sessions.values():
            session.assign(attributes)

    def report(self, progress: Progress) -> None:
        for session in self.sessions.values():
            session.report(progress)

    def close(self, grace: float) -> None:
        for session in self.sessions.values():
            session.close(grace)
        self.sessions = {}
