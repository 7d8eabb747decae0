"""Has the actors score snapshots while training goes on."""

import dataclasses
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from repertory.config.measures import reported
from repertory.envs.play import MAX_WAVE
from repertory.runs.checkpoint import Checkpoint
from repertory.system.seeds import selection_seeds
from repertory.transport.rpc import Client
from repertory.v1.experience_pb2 import Episodes
from repertory.v1.run_pb2 import EvaluateJob, Job, JobResult, Weights
from repertory_learner.job_call import JobCall, raise_errors
from repertory_learner.measures import totals_in
from repertory_learner.selection import ModelSelection
from repertory_learner.training import Training


@dataclass(frozen=True)
class Candidate:
    checkpoint: Checkpoint
    weights: Weights
    confirming: bool = False
    """It reached the target once, which may have been luck, and is playing more episodes."""
    scenarios: dict[str, Any] = dataclasses.field(default_factory=dict)
    """Their results, which are not played again for that."""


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
        self.call: JobCall[Candidate] = JobCall(client, on_done)
        self._version = -1
        self._judged_episodes = 0

    @property
    def is_behind(self) -> bool:
        """The newest weights have been trained, but not scored."""
        training = self._training
        return training.counters.version not in (0, self._version) and training.is_published

    def advance(self, epoch: int, regardless: bool = False) -> None:
        """Takes a result if one has come, and starts an evaluation when due or `regardless`."""
        if done := self.call.take():
            self._take_results(*done, epoch)
        counters, evaluation = self._training.counters, self._config.evaluation
        every = evaluation.every
        due = regardless or counters.env_steps // every > counters.evaluated_at // every
        if due and self.is_behind and not (self.call.is_busy or self._selection.stop_reason):
            counters.evaluated_at, self._version = counters.env_steps, counters.version
            candidate = Candidate(self._training.checkpoint(), self._training.weights)
            if evaluation.episodes:
                self._offer(candidate, epoch)
            elif (recent := counters.recent_returns) and counters.episodes > self._judged_episodes:
                # Without a new episode, the old mean would be credited to these weights.
                self._judged_episodes = counters.episodes
                is_provisional = len(recent) < evaluation.training_episodes
                self._selection.judge(
                    candidate.checkpoint,
                    recent,
                    is_provisional,
                    more=self._training.recent_measures,
                )

    def cancel(self) -> None:
        if self.call.is_busy:
            self.call.cancel()
            self._version = -1

    def _offer(self, candidate: Candidate, epoch: int) -> None:
        counters, evaluation = self._training.counters, self._config.evaluation
        counters.evaluations += 1
        episodes = evaluation.confirm_episodes if candidate.confirming else evaluation.episodes
        seeds = selection_seeds(self._config.seed, epoch, counters.evaluations, episodes)
        jobs = [
            Job(evaluate=EvaluateJob(seeds=seeds[start : start + MAX_WAVE], scenario=scenario))
            for scenario in self._scenarios(candidate)
            for start in range(0, episodes, MAX_WAVE)
        ]
        self.call.start(candidate, jobs, candidate.weights)

    def _scenarios(self, candidate: Candidate) -> list[str | None]:
        return [None] if candidate.confirming else [None, *self._config.evaluation.scenarios]

    def _take_results(self, candidate: Candidate, results: Sequence[JobResult], epoch: int) -> None:
        if not results:
            self._version = -1
            return
        raise_errors(results)
        names = self._scenarios(candidate)
        each = len(results) // len(names)
        own, *others = (_joined(results[i : i + each]) for i in range(0, len(results), each))
        scenarios = {str(n): _result(played) for n, played in zip(names[1:], others, strict=True)}
        result, scenarios = _result(own), scenarios or candidate.scenarios
        is_certain = len(own.returns) >= self._config.evaluation.confirm_episodes
        if self._selection.target_reached(result) and not is_certain:
            self._offer(dataclasses.replace(candidate, confirming=True, scenarios=scenarios), epoch)
            return
        self._training.warnings.check_episodes([own])
        del result["mean_return"]
        more = result | ({"scenarios": scenarios} if scenarios else {})
        self._selection.judge(candidate.checkpoint, own.returns, False, own.agent_returns, more)


def _joined(results: Sequence[JobResult]) -> Episodes:
    whole = Episodes(cut=sum(result.episodes.cut for result in results))
    for result in results:
        whole.returns.extend(result.episodes.returns)
        whole.agent_returns.extend(result.episodes.agent_returns)
        for name, total in result.episodes.info.items():
            whole.info[name].sum += total.sum
            whole.info[name].count += total.count
    return whole


def _result(played: Episodes) -> dict[str, Any]:
    measures = reported(totals_in(played.info), len(played.returns))
    cut = {"cut_episodes": played.cut} if played.cut else {}
    return {"mean_return": statistics.fmean(played.returns), **measures, **cut}
