"""Decides when a snapshot is scored, and takes it through the contest while training goes on."""

import statistics
from collections.abc import Callable
from typing import Any

from repertory.config.limits import limits_in
from repertory.config.measures import RETURN
from repertory.evaluation.intervals import ci95
from repertory.evaluation.scores import by_episode
from repertory.transport.rpc import Client
from repertory_learner.evaluation.contest import Contest, Procedure
from repertory_learner.evaluation.scoring_call import ScoringCall
from repertory_learner.evaluation.selection import ModelSelection
from repertory_learner.training import Training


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
        self._contest = Contest(training, selection)
        self._procedure: Procedure[None] | None = None
        """The one that waits for the call."""
        self.call = ScoringCall(training, client, on_done)
        self.failed_episodes = 0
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
        if evaluation.max_share and self._contest.usual_steps > evaluation.max_share * (now - last):
            return False
        return now // evaluation.every > last // evaluation.every

    def advance(self, regardless: bool = False) -> None:
        """Takes a result if one has come, and starts an evaluation when due or `regardless`."""
        self._go_on()
        if self.call.is_busy or self._selection.stop_reason:
            return
        if earlier_best := self._selection.to_score_again:
            self._begin(self._contest.score_again(earlier_best))
        elif (regardless or self._is_due) and self.is_behind:
            counters = self._training.counters
            counters.evaluated_at, self._version = counters.env_steps, counters.version
            if self._config.evaluation.episodes:
                self._begin(self._contest.enter(self._training.checkpoint()))
            else:
                self._judge_training()

    def cancel(self) -> None:
        """Weights that were being scored count as unscored again."""
        if self._procedure:
            self.call.cancel()
            self._procedure, self._version = None, -1

    def _begin(self, procedure: Procedure[None]) -> None:
        self.call.start(next(procedure))
        self._procedure = procedure

    def _go_on(self) -> None:
        if self._procedure and (scored := self.call.take()):
            self.failed_episodes += scored.result["failed_episodes"]
            try:
                self.call.start(self._procedure.send(scored))
            except StopIteration:
                self._procedure = None
        elif not self.call.is_busy:  # Any call was lost.
            self.cancel()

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
