"""Jobs that the actors work off while the learner goes on."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import grpc

from repertory.errors import RunError
from repertory.transport.rpc import Client, is_retryable
from repertory.v1.replay_pb2 import RunJobsRequest
from repertory.v1.run_pb2 import Job, JobResult, Weights

Subject = TypeVar("Subject")


class JobCall(Generic[Subject]):
    """One call at a time. While it is under way, its `subject` says what it is about."""

    def __init__(self, client: Client, on_done: Callable[[], None]) -> None:
        self.subject: Subject | None = None
        self._client, self._on_done = client, on_done
        self._call: Any = None

    @property
    def is_busy(self) -> bool:
        return self.subject is not None

    def start(self, subject: Subject, jobs: Sequence[Job], weights: Weights) -> None:
        self.subject = subject
        self._call = self._client.stub.RunJobs.future(RunJobsRequest(jobs=jobs, weights=weights))
        self._call.add_done_callback(lambda _: self._on_done())

    def take(self) -> tuple[Subject, Sequence[JobResult]] | None:
        """None until it is done. There are no results if the replay service was lost."""
        if (subject := self.subject) is None or not self._call.done():
            return None
        self.subject = None
        try:
            return subject, self._call.result().results
        except grpc.RpcError as error:
            if not is_retryable(error):
                raise RunError(f"The replay service refused a job: {error.details()}") from None
            return subject, []

    def cancel(self) -> None:
        if self.is_busy:
            self._call.cancel()
            self.subject = None


def raise_errors(results: Sequence[JobResult]) -> None:
    if errors := [result.error for result in results if result.error]:
        raise RunError(errors[0])
