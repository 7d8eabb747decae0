"""Leases jobs to actors, one at a time each, and offers a job again if its actor leaves or lags."""

import asyncio
import itertools
import random
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from repertory.v1.run_pb2 import Job, JobResult, Weights

_LEAST_PATIENCE_SECONDS = 2.0


@dataclass(eq=False)
class Offer:
    id: int
    job: Job
    weights: Weights
    result: asyncio.Future[JobResult]
    leased_at: float = 0.0


class Jobs:
    def __init__(self) -> None:
        # An actor may outlive the service, and must not take a new job for the one it has.
        self._ids = itertools.count(random.getrandbits(62) + 1)
        self._waiting: deque[Offer] = deque()
        self._leased: dict[str, Offer] = {}
        self._trial_seconds: deque[float] = deque(maxlen=64)

    def __len__(self) -> int:
        return len(self._waiting) + len(set(self._leased.values()))

    def offer(self, jobs: Iterable[Job], weights: Weights) -> list[Offer]:
        offers = [Offer(next(self._ids), job, weights, asyncio.Future()) for job in jobs]
        self._waiting.extend(offers)
        return offers

    def withdraw(self, offers: Iterable[Offer]) -> list[str]:
        """Takes the offers back, and returns the actors that were at work on them."""
        gone = set(offers)
        self._waiting = deque(offer for offer in self._waiting if offer not in gone)
        return self._recall(gone)

    def lease(self, actors: Iterable[str]) -> list[str]:
        """Gives waiting jobs to the first of these actors that have none, and returns those."""
        chosen = []
        for actor in (actor for actor in actors if actor not in self._leased):
            offer = self._waiting.popleft() if self._waiting else self._overdue()
            if offer is None:
                break
            self._leased[actor], offer.leased_at = offer, time.monotonic()
            chosen.append(actor)
        return chosen

    def leased_to(self, actor: str) -> Offer | None:
        return self._leased.get(actor)

    def finish(self, actor: str, job_id: int, result: JobResult) -> list[str]:
        """Takes a result if the job is this actor's, and returns the actors that it relieves."""
        offer = self._leased.get(actor)
        if offer is None or offer.id != job_id:
            return []
        if offer.job.HasField("trial"):
            self._trial_seconds.append(time.monotonic() - offer.leased_at)
        if not offer.result.done():
            offer.result.set_result(result)
        return self._recall({offer})

    def release(self, actor: str) -> None:
        if (offer := self._leased.pop(actor, None)) and offer not in self._leased.values():
            self._waiting.appendleft(offer)

    def _recall(self, offers: set[Offer]) -> list[str]:
        actors = [actor for actor, offer in self._leased.items() if offer in offers]
        for actor in actors:
            del self._leased[actor]
        return actors

    def _overdue(self) -> Offer | None:
        """Returns a trial that is taking too long, since a generation waits for its slowest."""
        if not self._trial_seconds:
            return None
        due = time.monotonic() - max(2 * max(self._trial_seconds), _LEAST_PATIENCE_SECONDS)
        trials = (offer for offer in self._leased.values() if offer.job.HasField("trial"))
        return next((offer for offer in trials if offer.leased_at < due), None)
