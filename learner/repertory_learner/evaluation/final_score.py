"""Scores what a run ships, on episodes that had no say in choosing it."""

from collections.abc import Callable
from typing import Any

from repertory.evaluation.scores import result_of, scores_in
from repertory.runs.checkpoint import Checkpoint
from repertory.system.seeds import final_seeds
from repertory.transport.rpc import Client
from repertory_learner.evaluation.evaluator import jobs_for, weights_of
from repertory_learner.evaluation.job_call import JobCall, raise_errors
from repertory_learner.training import Training

_USUAL_EPISODES = 100
_SHARE_OF_RUN = 0.05
_LEAST_SECONDS = 10.0
_HURRIED_SECONDS = 1.0


def final_episodes(training: Training, episode_seconds: float, is_hurried: bool) -> int:
    """As many as cost a small share of the run. In a hurry, none unless enough fit in a second."""
    evaluation = training.plan.config.evaluation
    most = evaluation.final_episodes or _USUAL_EPISODES
    least = min(max(evaluation.episodes, 2), most)
    if is_hurried:
        affordable = int(_HURRIED_SECONDS / episode_seconds)
        return min(affordable, most) if affordable >= least else 0
    seconds = max(_SHARE_OF_RUN * training.counters.wall_seconds, _LEAST_SECONDS)
    affordable = int(seconds / episode_seconds)
    return evaluation.final_episodes or min(max(affordable, least), most)


class FinalScore:
    def __init__(
        self,
        training: Training,
        best: Checkpoint,
        episodes: int,
        client: Client,
        on_done: Callable[[], None],
    ) -> None:
        self.result: dict[str, Any] | None = None
        self.call: JobCall[Checkpoint] = JobCall(client, on_done)
        self._training, self._best = training, best
        self._seeds = final_seeds(training.plan.config.seed, episodes)

    def advance(self) -> None:
        """Takes the result if it has come. A call that was lost is made again."""
        _, results = self.call.take() or (None, [])
        if results:
            raise_errors(results)
            self.result = result_of(self._training.plan, scores_in(results))
            self.result["checkpoint_env_steps"] = self._best.counters["env_steps"]
            self._training.warnings.check_cuts(self.result["cut_episodes"], len(self._seeds))
        elif not self.call.is_busy:
            self.call.start(self._best, jobs_for(self._seeds), weights_of(self._best))
