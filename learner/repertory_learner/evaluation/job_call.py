"""Jobs that the actors work off while the learner goes on."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeVar

from repertory.errors import RunError
from repertory.transport.pieces import Sender
from repertory.transport.rpc import Client, Duplex
from repertory.transport.weights import Weights
from repertory.v1.replay_pb2 import OfferJobsRequest, OfferJobsResponse
from repertory.v1.run_pb2 import Job, JobResult
from repertory_learner import metrics

Subject = TypeVar("Subject")


class JobCall(Generic[Subject]):
    """One call at a time. While it is under way, its `subject` says what it is about."""

    def __init__(self, client: Client, on_done: Callable[[], None]) -> None:
        self.subject: Subject | None = None
        self.seconds = 0.0
        """How long the actors needed for the call that was last taken."""
        self._client, self._on_done = client, on_done
        self._offer: _Offer | None = None

    @property
    def is_busy(self) -> bool:
        return self.subject is not None

    def start(self, subject: Subject, jobs: Sequence[Job], weights: Weights) -> None:
        self.subject = subject
        self._offer = _Offer(self._client, jobs, weights, self._on_done)

    def take(self) -> tuple[Subject, Sequence[JobResult]] | None:
        """None until it is done. There are no results if the replay service was lost."""
        subject, offer = self.subject, self._offer
        if subject is None or offer is None or not offer.call.ended:
            return None
        self.cancel()
        if error := offer.call.fatal_error():
            raise error
        self.seconds = offer.answered_at - offer.made_at
        return subject, offer.results

    def cancel(self) -> None:
        if self._offer:
            self._offer.call.close()
        self.subject = self._offer = None


class _Offer:
    """Sends the jobs, and once the service has said which parts it holds, the other weights."""

    def __init__(
        self, client: Client, jobs: Sequence[Job], weights: Weights, on_done: Callable[[], None]
    ) -> None:
        self.results: Sequence[JobResult] = []
        self.made_at = self.answered_at = time.monotonic()
        self._weights: Weights | None = weights
        self._sender: Sender | None = None
        self.call: Duplex[OfferJobsRequest, OfferJobsResponse] = Duplex(
            client.stub.OfferJobs, self._receive, on_done, self._with_pieces
        )
        self.call.send(OfferJobsRequest(jobs=jobs, weights_parts=b"".join(weights.digests)))

    def _receive(self, response: OfferJobsResponse) -> None:
        self.results, self.answered_at = response.results, time.monotonic()
        if self._weights:
            self._sender = Sender(metrics.WEIGHTS_TO_REPLAY, response.held_parts)
            self._sender.start(self._weights)
            self._weights = None
            self.call.send(OfferJobsRequest())

    def _with_pieces(
        self, requests: Iterator[OfferJobsRequest], send: object
    ) -> Iterator[OfferJobsRequest]:
        yield from itertools.islice(requests, 1)
        for _ in requests:  # An empty one, which says that the service has answered.
            while self._sender and self._sender.weights:
                request = OfferJobsRequest()
                self._sender.fill(request.piece)
                yield request


def raise_errors(results: Sequence[JobResult]) -> None:
    if errors := [result.error for result in results if result.error]:
        raise RunError(errors[0])
