"""Scores snapshots on the actors while training goes on, keeps the best, and spots the target."""

import dataclasses
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import grpc

from repertory.checkpoint import Checkpoint
from repertory.envs.play import MAX_WAVE
from repertory.errors import RunError
from repertory.folder import RunFolder
from repertory.rpc import Client, is_retryable
from repertory.seeds import selection_seeds
from repertory.v1.replay_pb2 import RunJobsRequest
from repertory.v1.run_pb2 import EvaluateJob, Job, Weights
from repertory_learner import metrics
from repertory_learner.records import Records
from repertory_learner.training import RECENT_EPISODES, Training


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
        folder: RunFolder,
        records: Records,
        client: Client,
        on_done: Callable[[], None],
    ) -> None:
        self._training = training
        self._config = training.plan.config
        self._records = records
        self._client = client
        self._on_done = on_done
        self._best_path = folder.checkpoint("best")
        self._pending: tuple[Candidate, Any] | None = None
        self._version = -1
        self.reached_target = False
        self.latest: float | None = None
        self.best: float | None = None
        if self._best_path.exists():
            self.best = Checkpoint.load(self._best_path).counters["mean_return"]

    @property
    def is_busy(self) -> bool:
        return self._pending is not None

    @property
    def is_behind(self) -> bool:
        """The newest weights have been trained, but not scored."""
        return self._training.counters.version not in (0, self._version)

    def advance(self, epoch: int, regardless: bool = False) -> None:
        """Takes a result if one has come, and starts an evaluation when due or `regardless`."""
        if self._pending and self._pending[1].done():
            (candidate, call), self._pending = self._pending, None
            self._take_result(candidate, call, epoch)
        counters, every = self._training.counters, self._config.evaluation.every
        due = regardless or counters.env_steps // every > counters.evaluated_at // every
        if due and self.is_behind and not (self._pending or self.reached_target):
            counters.evaluated_at, self._version = counters.env_steps, counters.version
            candidate = Candidate(self._training.policy_checkpoint(), self._training.weights)
            if self._config.evaluation.episodes:
                self._offer(candidate, epoch)
            elif recent := counters.recent_returns:
                self._judge(candidate, recent, is_certain=len(recent) == RECENT_EPISODES)

    def cancel(self) -> None:
        if self._pending:
            self._pending[1].cancel()
            self._pending, self._version = None, -1

    def _offer(self, candidate: Candidate, epoch: int) -> None:
        counters, evaluation = self._training.counters, self._config.evaluation
        counters.evaluations += 1
        episodes = evaluation.confirm_episodes if candidate.confirming else evaluation.episodes
        seeds = selection_seeds(self._config.seed, epoch, counters.evaluations, episodes)
        jobs = [
            Job(evaluate=EvaluateJob(seeds=seeds[start : start + MAX_WAVE]))
            for start in range(0, episodes, MAX_WAVE)
        ]
        call = self._client.stub.RunJobs.future(
            RunJobsRequest(jobs=jobs, weights=candidate.weights)
        )
        call.add_done_callback(lambda _: self._on_done())
        self._pending = (candidate, call)

    def _take_result(self, candidate: Candidate, call: Any, epoch: int) -> None:
        try:
            results = call.result().results
        except grpc.RpcError as error:
            if not is_retryable(error):
                raise RunError(f"The replay service refused a job: {error.details()}") from None
            self._version = -1
            return
        if errors := [result.error for result in results if result.error]:
            raise RunError(errors[0])
        returns = [value for result in results for value in result.episodes.returns]
        is_certain = len(returns) >= self._config.evaluation.confirm_episodes
        if self._reaches_target(returns) and not is_certain:
            self._offer(dataclasses.replace(candidate, confirming=True), epoch)
        else:
            self._judge(candidate, returns, is_certain)

    def _judge(self, candidate: Candidate, returns: list[float], is_certain: bool) -> None:
        score = self.latest = statistics.fmean(returns)
        self.reached_target = is_certain and self._reaches_target(returns)
        counters = candidate.checkpoint.counters
        self._records.evaluation(counters, score, len(returns))
        if self.reached_target or self.best is None or score >= self.best:
            self.best = score
            scored = counters | {"mean_return": score}
            dataclasses.replace(candidate.checkpoint, counters=scored).save(self._best_path)
        metrics.RETURN.labels("evaluation").set(score)
        metrics.RETURN.labels("best").set(self.best)

    def _reaches_target(self, returns: list[float]) -> bool:
        target = self._config.target_return
        return target is not None and statistics.fmean(returns) >= target
