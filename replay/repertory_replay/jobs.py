"""Leases jobs to actors, one at a time each, and offers a job again if its actor leaves."""

import asyncio
import itertools
import random
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from repertory.v1.run_pb2 import Job, JobResult, Weights


@dataclass(frozen=True, eq=False)
class Offer:
    id: int
    job: Job
    weights: Weights
    result: asyncio.Future[JobResult]


class Jobs:
    def __init__(self) -> None:
        # An actor may outlive the service, and must not take a new job for the one it has.
        self._ids = itertools.count(random.getrandbits(62) + 1)
        self._waiting: deque[Offer] = deque()
        self._leased: dict[str, Offer] = {}

    def __len__(self) -> int:
        return len(self._waiting) + len(self._leased)

    def offer(self, jobs: Iterable[Job], weights: Weights) -> list[Offer]:
        offers = [Offer(next(self._ids), job, weights, asyncio.Future()) for job in jobs]
        self._waiting.extend(offers)
        return offers

    def withdraw(self, offers: Iterable[Offer]) -> list[str]:
        """Returns the actors that were at work on them."""
        gone = set(offers)
        self._waiting = deque(offer for offer in self._waiting if offer not in gone)
        actors = [actor for actor, offer in self._leased.items() if offer in gone]
        for actor in actors:
            del self._leased[actor]
        return actors

    def lease(self, actors: Iterable[str]) -> list[str]:
        """Gives waiting jobs to the first of these actors that have none, and returns those."""
        idle = (actor for actor in actors if actor not in self._leased)
        chosen = list(itertools.islice(idle, len(self._waiting)))
        for actor in chosen:
            self._leased[actor] = self._waiting.popleft()
        return chosen

    def leased_to(self, actor: str) -> Offer | None:
        return self._leased.get(actor)

    def finish(self, actor: str, job_id: int, result: JobResult) -> bool:
        """False if that job is no longer this actor's."""
        offer = self._leased.get(actor)
        if offer is None or offer.id != job_id:
            return False
        del self._leased[actor]
        if not offer.result.done():
            offer.result.set_result(result)
        return True

    def release(self, actor: str) -> None:
        if offer := self._leased.pop(actor, None):
            self._waiting.appendleft(offer)
