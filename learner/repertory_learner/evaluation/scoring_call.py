"""Has the actors score a checkpoint, and the run's controller on the same seeds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from repertory.config.limits import LIMITS
from repertory.config.measures import (
    AGAINST_CONTROLLER,
    CONTROLLER,
    GROUPS,
    HELP,
    SUCCESS_RATE,
    with_help,
)
from repertory.evaluation.pairing import paired
from repertory.evaluation.play import MAX_WAVE, Scores
from repertory.evaluation.scores import result_of, scores_in
from repertory.runs.checkpoint import Checkpoint
from repertory.transport.rpc import Client
from repertory.transport.weights import Weights
from repertory.v1.run_pb2 import EvaluateJob, Job, JobResult
from repertory_learner.evaluation.job_call import JobCall, raise_errors
from repertory_learner.training import Training

_OF_SCENARIOS = (
    "mean_return",
    CONTROLLER,
    AGAINST_CONTROLLER,
    *HELP,
    *GROUPS,
    SUCCESS_RATE,
    "cut_episodes",
    "failed_episodes",
    LIMITS,
)


@dataclass(frozen=True)
class Request:
    checkpoint: Checkpoint
    seeds: Sequence[int]
    scenarios: Sequence[str] = ()
    """Those that it plays beside the run's own environment."""


@dataclass(frozen=True)
class Scored:
    result: dict[str, Any]
    """As `evaluate --json` prints it."""
    agent_returns: Sequence[Sequence[float]]
    steps: int
    """The policy's, with those in scenarios."""
    seconds: float


@dataclass(frozen=True)
class _Wave:
    """The episodes of one job."""

    scenario: str | None
    seeds: tuple[int, ...]

    def job(self, by_controller: bool) -> Job:
        return Job(
            evaluate=EvaluateJob(seeds=self.seeds, scenario=self.scenario, controller=by_controller)
        )


@dataclass(frozen=True)
class _Offered:
    policy: list[_Wave]
    controller: list[_Wave]


class ScoringCall:
    """One at a time. A controller does not learn, so it plays each wave only once."""

    def __init__(self, training: Training, client: Client, on_done: Callable[[], None]) -> None:
        self._training = training
        self._plan = training.plan
        self._call: JobCall[_Offered] = JobCall(client, on_done)
        self._of_controller: dict[_Wave, JobResult] = {}
        self.episode_seconds = math.inf
        """What an episode of the latest call has added to its duration."""

    @property
    def is_busy(self) -> bool:
        return self._call.is_busy

    def start(self, request: Request) -> None:
        checkpoint, seeds = request.checkpoint, request.seeds
        waves = [
            _Wave(scenario, tuple(seeds[start : start + MAX_WAVE]))
            for scenario in (None, *request.scenarios)
            for start in range(0, len(seeds), MAX_WAVE)
        ]
        unplayed = [wave for wave in waves if wave not in self._of_controller]
        offered = _Offered(waves, unplayed if self._plan.config.controller else [])
        jobs = [wave.job(by_controller=False) for wave in offered.policy]
        jobs += [wave.job(by_controller=True) for wave in offered.controller]
        weights = Weights.of(checkpoint.parts["policy"], checkpoint.counters.get("version", 0))
        self._call.start(offered, jobs, weights)

    def take(self) -> Scored | None:
        """None until it is done, and also if it ends because the replay service was lost."""
        offered, results = self._call.take() or (None, ())
        if not (offered and results):
            return None
        raise_errors(results)
        seconds, count = self._call.seconds, len(offered.policy)
        self.episode_seconds = seconds / sum(len(each.episodes.returns) for each in results)
        self._of_controller.update(zip(offered.controller, results[count:], strict=True))
        of_policy = dict(zip(offered.policy, results[:count], strict=True))

        own, result = self._summed_up(of_policy, scenario=None)
        result = with_help(result, self._training.counters.corrected_steps)
        self._training.warnings.check_cuts(result["cut_episodes"], result["episodes"])
        for name in dict.fromkeys(wave.scenario for wave in of_policy if wave.scenario is not None):
            _, found = self._summed_up(of_policy, name)
            entries = {key: found[key] for key in _OF_SCENARIOS if key in found}
            result.setdefault("scenarios", {})[name] = entries
        steps = sum(sum(each.episodes.lengths) for each in of_policy.values())
        return Scored(result, own.agents, steps, seconds)

    def cancel(self) -> None:
        self._call.cancel()

    def _summed_up(
        self, of_policy: dict[_Wave, JobResult], scenario: str | None
    ) -> tuple[Scores, dict[str, Any]]:
        waves = [wave for wave in of_policy if wave.scenario == scenario]
        policy = scores_in(of_policy[wave] for wave in waves)
        result = result_of(self._plan, policy)
        if self._plan.config.controller:
            controller = scores_in(self._of_controller[wave] for wave in waves)
            result |= paired(self._plan, policy, controller)
        return policy, result
