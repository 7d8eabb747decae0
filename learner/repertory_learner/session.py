"""The learner's connection to the replay service, for one epoch."""

import contextlib
import queue
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import grpc
from torch import Tensor

from repertory.algorithms.batch import Batch, TeamBatch
from repertory.errors import InputError, RunError
from repertory.rpc import Client, Duplex, is_retryable
from repertory.v1 import replay_pb2 as pb
from repertory.v1.experience_pb2 import Report
from repertory.v1.run_pb2 import Epoch, Outcome, Progress, Weights

_OPEN_SECONDS = 30.0
_CLOSE_SECONDS = 2.0


@dataclass(frozen=True)
class Delivery:
    batch: Batch | TeamBatch | Tensor | None
    """A tensor is a generation's scores. None during a buffer's warm-up."""
    reports: Sequence[Report]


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
    """Fetches are decoded and moved to the device in the background, while the last one trains."""

    def __init__(
        self, client: Client, epoch: Epoch, decode: Callable[[pb.Fetch], Batch | TeamBatch]
    ) -> None:
        self.epoch = epoch
        self._client = client
        self._decode = decode
        self._deliveries: queue.SimpleQueue[Delivery | None] = queue.SimpleQueue()
        self._call: Duplex[pb.LearnRequest, pb.LearnResponse] = Duplex(
            client.stub.Learn, self._receive, self.interrupt
        )
        self._call.send(pb.LearnRequest(epoch=epoch))

    def is_broken(self) -> bool:
        """True if a new epoch is needed. Raises if that would not help."""
        if error := self._call.fatal_error():
            raise error
        return self._call.ended

    def next(self, timeout: float) -> Delivery | None:
        try:
            return self._deliveries.get(timeout=timeout)
        except queue.Empty:
            return None

    def interrupt(self) -> None:
        """Makes `next` return now."""
        self._deliveries.put(None)

    def acknowledge(self, weights: Weights | None, priorities: bytes = b"") -> None:
        self._call.send(pb.LearnRequest(weights=weights, acknowledge=True, priorities=priorities))

    def report(self, progress: Progress) -> None:
        self._call.send(pb.LearnRequest(progress=progress))

    def abandon(self) -> None:
        self._call.close()

    def close(self, outcome: Outcome.ValueType) -> None:
        self._call.close(grace=_CLOSE_SECONDS)
        request = pb.CloseRunRequest(epoch=self.epoch, outcome=outcome)
        with contextlib.suppress(grpc.RpcError):  # The run is saved, whether or not it hears.
            self._client.stub.CloseRun(request, timeout=_CLOSE_SECONDS)

    def _receive(self, response: pb.LearnResponse) -> None:
        if response.HasField("failure"):
            raise RunError(response.failure)
        batch = self._decode(response.fetch) if response.fetch.rows else None
        self._deliveries.put(Delivery(batch, response.fetch.reports))
