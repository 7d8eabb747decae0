"""Has the actors score snapshots while training goes on."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from repertory.envs.play import MAX_WAVE
from repertory.runs.checkpoint import Checkpoint
from repertory.system.seeds import selection_seeds
from repertory.transport.rpc import Client
from repertory.v1.run_pb2 import EvaluateJob, Job, JobResult, Weights
from repertory_learner.job_call import JobCall, raise_errors
from repertory_learner.selection import ModelSelection
from repertory_learner.training import Training


@dataclass(frozen=True)
class Candidate:
    checkpoint: Checkpoint
    weights: Weights
    confirming: bool = False
    """It reached the target once, which may have been luck, and is playing more episodes."""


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
                self._selection.judge(candidate.checkpoint, recent, is_provisional)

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
            Job(evaluate=EvaluateJob(seeds=seeds[start : start + MAX_WAVE]))
            for start in range(0, episodes, MAX_WAVE)
        ]
        self.call.start(candidate, jobs, candidate.weights)

    def _take_results(self, candidate: Candidate, results: Sequence[JobResult], epoch: int) -> None:
        if not results:
            self._version = -1
            return
        raise_errors(results)
        returns = [value for result in results for value in result.episodes.returns]
        is_certain = len(returns) >= self._config.evaluation.confirm_episodes
        if self._selection.reaches_target(returns) and not is_certain:
            self._offer(dataclasses.replace(candidate, confirming=True), epoch)
        else:
            agents = [value for result in results for value in result.episodes.agent_returns]
            cut = self._training.warnings.check_episodes(result.episodes for result in results)
            self._selection.judge(candidate.checkpoint, returns, agent_returns=agents, cut=cut)
