"""Has the actors score snapshots while training goes on."""

import dataclasses
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from repertory.config.limits import LIMITS, limits_in
from repertory.config.measures import (
    AGAINST_CONTROLLER,
    CONTROLLER,
    GROUPS,
    HELP,
    RETURN,
    SUCCESS_RATE,
    with_help,
)
from repertory.evaluation.intervals import ci95
from repertory.evaluation.play import MAX_WAVE
from repertory.evaluation.scores import by_episode, result_of, scores_in
from repertory.runs.checkpoint import Checkpoint
from repertory.system.seeds import selection_seeds
from repertory.transport.rpc import Client
from repertory.transport.weights import Weights
from repertory.v1.run_pb2 import EvaluateJob, Job, JobResult
from repertory_learner.evaluation.baseline import Baseline
from repertory_learner.evaluation.job_call import JobCall, raise_errors
from repertory_learner.evaluation.limit_trials import LimitTrials
from repertory_learner.evaluation.selection import ModelSelection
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
class Candidate:
    checkpoint: Checkpoint
    purpose: Literal["select", "confirm", "limits", "rescore"] = "select"
    """One that may be at the target, or is near a limit, plays more episodes."""
    result: dict[str, Any] = dataclasses.field(default_factory=dict)
    agent_returns: Sequence[Sequence[float]] = ()
    """These two are of its first episodes, and its scenarios are not played again."""


class Evaluator:
    def __init__(
        self,
        training: Training,
        selection: ModelSelection,
        client: Client,
        on_done: Callable[[], None],
    ) -> None:
        self._training = training
        self._config = training.plan.config
        self._selection = selection
        self._baseline = Baseline(training.plan)
        self._limit_trials = LimitTrials(self._config)
        self.call: JobCall[Candidate] = JobCall(client, on_done)
        self.episode_seconds = math.inf
        """What an episode of the latest evaluation has added to its duration."""
        self.failed_episodes = 0
        self._played_steps = 0
        """In the latest evaluation, with its scenarios."""
        self._version = -1
        self._judged_episodes = 0

    @property
    def is_behind(self) -> bool:
        """The newest weights have been trained, but not scored."""
        training = self._training
        return training.counters.version not in (0, self._version) and training.is_published

    @property
    def _is_due(self) -> bool:
        evaluation, counters = self._config.evaluation, self._training.counters
        now, last = counters.env_steps, counters.evaluated_at
        if evaluation.max_share and self._played_steps > evaluation.max_share * (now - last):
            return False
        return now // evaluation.every > last // evaluation.every

    def advance(self, regardless: bool = False) -> None:
        """Takes a result if one has come, and starts an evaluation when due or `regardless`."""
        if done := self.call.take():
            self._take_results(*done)
        if self.call.is_busy or self._selection.stop_reason:
            return
        if earlier_best := self._selection.to_score_again:
            self._offer(Candidate(earlier_best, "rescore"))
            return
        if (regardless or self._is_due) and self.is_behind:
            counters = self._training.counters
            counters.evaluated_at, self._version = counters.env_steps, counters.version
            if self._config.evaluation.episodes:
                self._offer(Candidate(self._training.checkpoint()))
            else:
                self._judge_training()

    def cancel(self) -> None:
        if self.call.is_busy:
            self.call.cancel()
            self._version = -1

    def _judge_training(self) -> None:
        """Without a new episode, the old mean would be credited to these weights."""
        training, counters = self._training, self._training.counters
        if (episodes := len(counters.recent_returns)) and counters.episodes > self._judged_episodes:
            self._judged_episodes = counters.episodes
            self._selection.judge(
                training.checkpoint(),
                training_result(training),
                by_episode(counters.recent_agent_returns, episodes),
                is_provisional=episodes < self._config.evaluation.training_episodes,
            )

    def _offer(self, candidate: Candidate, episodes: int | None = None) -> None:
        seeds = selection_seeds(self._config.seed, episodes or self._config.evaluation.episodes)
        jobs = [job for scenario in self._scenarios(candidate) for job in jobs_for(seeds, scenario)]
        self.call.start(candidate, self._baseline.beside(jobs), weights_of(candidate.checkpoint))

    def _scenarios(self, candidate: Candidate) -> list[str | None]:
        is_usual = candidate.purpose == "select"
        return [None, *self._config.evaluation.scenarios] if is_usual else [None]

    def _take_results(self, candidate: Candidate, results: Sequence[JobResult]) -> None:
        if not results:
            self._version = -1
            return
        raise_errors(results)
        played = sum(len(result.episodes.returns) for result in results)
        self.episode_seconds = self.call.seconds / played
        steps = sum(sum(result.episodes.lengths) for result in results)
        self._limit_trials.time(steps, self.call.seconds)

        results = self._baseline.take(results)
        if candidate.purpose == "select":
            self._played_steps = sum(sum(result.episodes.lengths) for result in results)
        plan, names = self._training.plan, self._scenarios(candidate)
        each = len(results) // len(names)
        own, *others = (scores_in(results[i : i + each]) for i in range(0, len(results), each))
        result, scenarios = result_of(plan, own), dict(candidate.result.get("scenarios", {}))
        result |= self._baseline.entries(own)
        for name, scores in zip(names[1:], others, strict=True):
            found = result_of(plan, scores) | self._baseline.entries(scores, name)
            scenarios[str(name)] = {key: found[key] for key in _OF_SCENARIOS if key in found}
        result = with_help(result, self._training.counters.corrected_steps)
        self.failed_episodes += result["failed_episodes"]
        self._training.warnings.check_cuts(result["cut_episodes"], result["episodes"])

        if scenarios:
            result["scenarios"] = scenarios
        self._act_on(candidate, result, own.agents)

    def _act_on(
        self, candidate: Candidate, result: dict[str, Any], agent_returns: Sequence[Sequence[float]]
    ) -> None:
        selection, checkpoint = self._selection, candidate.checkpoint
        confirm_episodes = self._config.evaluation.confirm_episodes
        is_certain = result["episodes"] >= confirm_episodes
        is_confirming = candidate.purpose == "confirm"
        if candidate.purpose == "select" and not is_certain and selection.may_be_at_target(result):
            self._offer(Candidate(checkpoint, "confirm", result, agent_returns), confirm_episodes)
            return
        if not is_confirming and self._tries_limits(candidate, result, agent_returns):
            return
        if not selection.to_score_again:
            self._training.new_evaluations.append(result)
        if candidate.result and not (is_confirming and selection.accepts(candidate.result, result)):
            # Only its first episodes are those by which the others are ranked.
            limits = {LIMITS: result[LIMITS]} if LIMITS in result else {}
            result, agent_returns = candidate.result | limits, candidate.agent_returns
        if selection.to_score_again:
            selection.make_best(checkpoint, result)
        else:
            selection.judge(checkpoint, result, agent_returns)

    def _tries_limits(
        self, candidate: Candidate, result: dict[str, Any], agent_returns: Sequence[Sequence[float]]
    ) -> bool:
        """Starts more episodes, if the limits need them."""
        if not candidate.result:
            candidate = Candidate(candidate.checkpoint, "limits", result, agent_returns)
        may_be_best = self._selection.is_best_but_for_limits(candidate.result)
        wall_seconds = self._training.counters.wall_seconds
        if episodes := self._limit_trials.next_episodes(result, may_be_best, wall_seconds):
            self._offer(candidate, episodes)
        return bool(episodes)


def training_result(training: Training) -> dict[str, Any]:
    """Of the last training episodes, of which there must be one."""
    returns = training.counters.recent_returns
    result = {
        "mean_return": statistics.fmean(returns),
        "ci95": ci95(returns),
        "intervals": {RETURN: ci95(returns)},
        "episodes": len(returns),
        **training.recent_measures,
        **training.recent_parts,
    }
    return result | limits_in(result, training.plan.config.constraints)


def jobs_for(seeds: Sequence[int], scenario: str | None = None) -> list[Job]:
    waves = (seeds[start : start + MAX_WAVE] for start in range(0, len(seeds), MAX_WAVE))
    return [Job(evaluate=EvaluateJob(seeds=wave, scenario=scenario)) for wave in waves]


def weights_of(checkpoint: Checkpoint) -> Weights:
    return Weights.of(checkpoint.parts["policy"], checkpoint.counters.get("version", 0))
