"""Has an actor film an episode now and then."""

import logging
from collections.abc import Callable

from repertory.runs.folder import RunFolder
from repertory.system.files import write_atomically
from repertory.system.seeds import selection_seeds
from repertory.transport.rpc import Client
from repertory.v1.run_pb2 import FilmJob, Job
from repertory_learner.evaluation.job_call import JobCall
from repertory_learner.periods import Milestones
from repertory_learner.training import Training

log = logging.getLogger(__name__)


class Videos:
    """A video that cannot be made or written costs a warning, never the run."""

    def __init__(
        self, training: Training, folder: RunFolder, client: Client, on_done: Callable[[], None]
    ) -> None:
        config = training.plan.config
        self._training = training
        self._folder = folder
        self._milestones = Milestones(config.video_steps, training.counters.env_steps)
        # Always the same episode, so that the videos can be compared.
        self._job = Job(film=FilmJob(seed=selection_seeds(config.seed, 1)[0]))
        self.call: JobCall[int] = JobCall(client, on_done)

    def advance(self) -> None:
        if done := self.call.take():
            for result in done[1]:
                self._keep(done[0], result.video, result.error or result.refusal)
        steps = self._training.counters.env_steps
        if not self.call.is_busy and self._milestones.passed(steps):
            self.call.start(steps, [self._job], self._training.weights)

    def _keep(self, steps: int, video: bytes, error: str) -> None:
        try:
            if not error:
                write_atomically(self._folder.videos / f"step-{steps}.mp4", video)
                return
        except OSError as failure:
            error = str(failure)
        log.warning("There is no video of step %d. %s", steps, error)
