"""Jobs that the actors work off while the learner goes on."""

from collections.abc import Callable, Sequence

import grpc

from repertory.errors import RunError
from repertory.transport.rpc import Client, is_retryable
from repertory.v1.replay_pb2 import RunJobsRequest
from repertory.v1.run_pb2 import Job, JobResult, Weights


class JobCall:
    def __init__(
        self, client: Client, jobs: Sequence[Job], weights: Weights, on_done: Callable[[], None]
    ) -> None:
        self._call = client.stub.RunJobs.future(RunJobsRequest(jobs=jobs, weights=weights))
        self._call.add_done_callback(lambda _: on_done())

    @property
    def is_done(self) -> bool:
        return self._call.done()

    def results(self) -> Sequence[JobResult] | None:
        """None if the replay service was lost."""
        try:
            return self._call.result().results
        except grpc.RpcError as error:
            if not is_retryable(error):
                raise RunError(f"The replay service refused a job: {error.details()}") from None
            return None

    def cancel(self) -> None:
        self._call.cancel()
