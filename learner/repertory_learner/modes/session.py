"""The learner's connection to one shard of the replay service, for one epoch."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import grpc

from repertory.errors import InputError, RunError
from repertory.transport.rpc import Client, Duplex, is_retryable
from repertory.transport.weights import Weights
from repertory.v1 import replay_pb2 as pb
from repertory.v1.run_pb2 import Attributes, Epoch, Progress
from repertory_learner.modes.publisher import Publisher
from repertory_learner.periods import Timer

_OPEN_SECONDS = 30.0
_SPARE_WEIGHTS_SECONDS = 1.0
"""Spare updates publish no more often, since each version costs the actors and their links."""


@dataclass(frozen=True)
class Delivery:
    fetch: pb.Fetch
    batch: Any
    """What was made of it in the background. None during a buffer's warm-up."""


def open_run(
    client: Client, request: pb.OpenRunRequest, is_first: bool
) -> pb.OpenRunResponse | None:
    """None if it is worth trying again."""
    try:
        return client.stub.OpenRun(request, timeout=_OPEN_SECONDS)
    except grpc.RpcError as error:
        if is_retryable(error):
            return None
        kind = InputError if is_first else RunError
        raise kind(f"The replay service refused the run. {error.details()}") from None


class Session:
    def __init__(
        self,
        client: Client,
        epoch: Epoch,
        publisher: Publisher,
        decode: Callable[[pb.Fetch], Any],
        on_news: Callable[[], None],
    ) -> None:
        self._publisher = publisher
        self._decode = decode
        self._on_news = on_news
        self._deliveries: queue.SimpleQueue[Delivery] = queue.SimpleQueue()
        self._spare_deliveries: queue.SimpleQueue[Delivery] = queue.SimpleQueue()
        self._withheld: Weights | None = None
        self._withholding = Timer(_SPARE_WEIGHTS_SECONDS)
        self._commands: queue.SimpleQueue[pb.LearnResponse] = queue.SimpleQueue()
        self._arrivals: deque[float] = deque()
        """When each unacknowledged fetch came."""
        self._leftovers: list[pb.Fetch] = []
        self._is_drained = threading.Event()
        self._call: Duplex[pb.LearnRequest, pb.LearnResponse] = Duplex(
            client.stub.Learn, self._receive, self._end, publisher.with_pieces
        )
        self._call.send(pb.LearnRequest(epoch=epoch))

    def is_broken(self) -> bool:
        """True if a new epoch is needed. Raises if that would not help."""
        if error := self._call.fatal_error():
            raise error
        return self._call.ended

    def take(self) -> Delivery | None:
        return None if self._deliveries.empty() else self._deliveries.get()

    @property
    def has_delivery(self) -> bool:
        return not self._deliveries.empty()

    @property
    def has_spare(self) -> bool:
        return not self._spare_deliveries.empty()

    def take_spare(self) -> Delivery:
        return self._spare_deliveries.get_nowait()

    def acknowledge(self, weights: Weights | None, priorities: bytes = b"") -> None:
        if weights:
            self._publisher.newest, self._withheld = weights, None
        request = pb.LearnRequest(acknowledge=True, priorities=priorities)
        request.held_seconds = time.monotonic() - self._arrivals.popleft()
        self._call.send(request)

    def acknowledge_spare(self, weights: Weights, priorities: bytes) -> None:
        self._call.send(pb.LearnRequest(acknowledge_spare=True, priorities=priorities))
        self._withheld = weights
        self.publish_withheld()

    def publish_withheld(self, at_once: bool = False) -> None:
        """Publishes the weights of the latest spare update, if their time has come."""
        if self._withheld and (at_once or self._withholding.rings()):
            self.publish(self._withheld)

    def publish(self, weights: Weights) -> None:
        self._publisher.newest, self._withheld = weights, None
        self._call.send(pb.LearnRequest())

    def take_command(self) -> pb.LearnResponse | None:
        return None if self._commands.empty() else self._commands.get()

    def answer(self, saved: pb.Saved) -> None:
        self.publish_withheld(at_once=True)
        self._call.send(pb.LearnRequest(saved=saved))

    def assign(self, attributes: Attributes) -> None:
        self._call.send(pb.LearnRequest(attributes=attributes))

    def report(self, progress: Progress) -> None:
        self._call.send(pb.LearnRequest(progress=progress))

    def halt(self) -> None:
        self._call.send(pb.LearnRequest(halt=True))

    def drain(self) -> None:
        self._call.send(pb.LearnRequest(drain=True))

    def leftovers(self, timeout: float) -> list[pb.Fetch]:
        """Waits for the end of the drain. If the service fails meanwhile, those that have come."""
        self._is_drained.wait(timeout)
        return list(self._leftovers)

    def close(self, grace: float = 0.0) -> None:
        self._call.close(grace)

    def _end(self) -> None:
        self._is_drained.set()
        self._on_news()

    def _receive(self, response: pb.LearnResponse) -> None:
        if response.HasField("failure"):
            raise RunError(response.failure)
        if response.HasField("order"):
            self._commands.put(response)
        elif response.leftovers.reports:
            self._leftovers.append(response.leftovers)
        elif response.HasField("leftovers"):
            self._is_drained.set()
        elif response.HasField("spare_fetch"):
            fetch = response.spare_fetch
            self._spare_deliveries.put(Delivery(fetch, self._decode(fetch)))
        else:
            self._arrivals.append(time.monotonic())
            fetch = response.fetch
            self._deliveries.put(Delivery(fetch, self._decode(fetch) if fetch.rows else None))
        self._on_news()
