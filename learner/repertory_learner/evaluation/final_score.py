"""Scores what a run ships, on episodes that had no say in choosing it."""

from collections.abc import Callable
from typing import Any

from repertory.runs.checkpoint import Checkpoint
from repertory.runs.summary import FRESH, TRAINING, score_entries
from repertory.system.seeds import final_seeds
from repertory.transport.rpc import Client
from repertory_learner.evaluation.evaluator import training_result
from repertory_learner.evaluation.scoring_call import Request, ScoringCall
from repertory_learner.training import Training

_USUAL_EPISODES = 100
_SHARE_OF_RUN = 0.05
_LEAST_SECONDS = 10.0
_HURRIED_SECONDS = 1.0


def final_episodes(training: Training, episode_seconds: float, is_hurried: bool) -> int:
    """As many as cost a small share of the run. In a hurry, none unless enough fit in a second."""
    evaluation = training.plan.config.evaluation
    if training.plan.config.controller:  # It plays each episode too.
        episode_seconds *= 2
    most = evaluation.final_episodes or _USUAL_EPISODES
    least = min(max(evaluation.episodes, 2), most)
    if is_hurried:
        affordable = int(_HURRIED_SECONDS / episode_seconds)
        return min(affordable, most) if affordable >= least else 0
    seconds = max(_SHARE_OF_RUN * training.counters.wall_seconds, _LEAST_SECONDS)
    affordable = int(seconds / episode_seconds)
    return evaluation.final_episodes or min(max(affordable, least), most)


def fresh_entries(training: Training, result: dict[str, Any] | None, failed: int) -> dict[str, Any]:
    """The summary's entries for a final score. `failed` counts earlier evaluations' episodes."""
    return _entries(training, result, FRESH, failed + (result["failed_episodes"] if result else 0))


def training_entries(training: Training, failed: int) -> dict[str, Any]:
    """Those of a run without evaluations, which reports its last training episodes."""
    has_score = training.counters.updates and training.counters.recent_returns
    return _entries(training, training_result(training) if has_score else None, TRAINING, failed)


def _entries(
    training: Training, result: dict[str, Any] | None, basis: str, failed: int
) -> dict[str, Any]:
    config = training.plan.config
    entries = score_entries(result, basis, config.evaluation.measure) if result else {}
    if failed and config.env.failure_reward is None:
        entries["unpriced_failures"] = failed
    return entries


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
        self.call = ScoringCall(training, client, on_done)
        self._request = Request(best, final_seeds(training.plan.config.seed, episodes))
        if training.plan.config.residual and not best.counters["env_steps"]:
            training.warnings.controller_is_best()

    def advance(self) -> None:
        """Takes the result if it has come. A call that was lost is made again."""
        if scored := self.call.take():
            steps = self._request.checkpoint.counters["env_steps"]
            self.result = scored.result | {"checkpoint_env_steps": steps}
        elif not self.call.is_busy:
            self.call.start(self._request)
