"""Decides what follows from a score: a new best, a roll-back, or the end of the run."""

import dataclasses
import logging
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from repertory.config.measures import RETURN, SUCCESS_RATE, by_measure
from repertory.runs.checkpoint import Checkpoint, whole_or_set_aside
from repertory.runs.folder import RunFolder
from repertory_learner import metrics
from repertory_learner.reporting.records import Records
from repertory_learner.training import Training

log = logging.getLogger(__name__)


_KEPT = ("mean_return", "cut_episodes", SUCCESS_RATE, "info")


class ModelSelection:
    def __init__(self, training: Training, folder: RunFolder, records: Records) -> None:
        self._training = training
        self._counters = training.counters
        self._config = training.plan.config
        self._records = records
        self._folder = folder
        self.stop_reason: str | None = None
        """The config key that ends the run, once one does."""
        self.latest_result: dict[str, Any] = {}
        self.best_result: dict[str, Any] = {}
        """Each has `mean_return`, and any `cut_episodes`, `success_rate` and `info`."""
        self._best_is_provisional = True
        if saved := whole_or_set_aside(self._folder.checkpoint("best")):
            self.best_result = {key: saved.counters[key] for key in _KEPT if key in saved.counters}
            self._best_is_provisional = saved.counters.get("is_provisional", False)
        measure = "-" * self._config.evaluation.minimize + self._measure
        if self._counters.gain_measure != measure:  # A resume has changed it.
            self._counters.gain_measure, self._counters.score_at_last_gain = measure, None
        if self._is_out_of_patience:  # Whoever resumes such a run wants it to try again.
            self._counters.checks_without_gain = 0

    @property
    def best(self) -> float | None:
        return self.best_result.get("mean_return")

    def target_reached(self, result: Mapping[str, Any]) -> str | None:
        """Its key, if this result reaches one."""
        config, evaluation = self._config, self._config.evaluation
        if config.target_return is not None and result["mean_return"] >= config.target_return:
            return "target_return"
        if evaluation.target is not None:
            needed = evaluation.merit({evaluation.measure: evaluation.target})
            return "target" if self._rank(result)[0] >= needed else None
        return None

    def judge(
        self,
        checkpoint: Checkpoint,
        returns: Sequence[float],
        is_provisional: bool = False,
        agent_returns: Sequence[float] = (),
        more: Mapping[str, Any] | None = None,
    ) -> None:
        """A provisional score is of too few episodes. It only makes a `best` for want of one.

        `more` is for the evaluation's line: `cut_episodes`, `success_rate`, `info`, `scenarios`.
        """
        notes, score = dict(more or {}), statistics.fmean(returns)
        result = {"mean_return": score} | {key: notes[key] for key in _KEPT if key in notes}
        self.latest_result, (merit, _) = result, self._rank(result)
        reached = None if is_provisional else self.target_reached(result)
        if is_provisional != self._best_is_provisional:
            is_best = not is_provisional  # A full score beats a provisional one, however high.
        else:
            is_best = self._rank(result) >= self._rank(self.best_result)
            is_best |= bool(reached) and (reached == "target") == (self._measure != RETURN)
        if is_best:
            self.best_result, self._best_is_provisional = result, is_provisional
            scored = checkpoint.counters | result | {"is_provisional": is_provisional}
            dataclasses.replace(checkpoint, counters=scored).save(self._folder.checkpoint("best"))
        metrics.show_evaluation(result, self.best_result, notes.get("scenarios", {}))
        if merit == -math.inf:
            self._training.warnings.no_measure(self._measure)

        drop, (highest, _) = self._config.evaluation.roll_back, self._rank(self.best_result)
        rolls_back = not is_provisional and drop is not None and merit < highest - drop
        metrics.show_parts("evaluation", parts := self._training.plan.summed_up(agent_returns))
        notes |= {"rolled_back": True} if rolls_back else {}
        self._records.evaluation(checkpoint.counters, score, len(returns), {**parts, **notes})
        if rolls_back:
            log.info("The score is %g below the best. Going back to that.", highest - merit)
            self._training.roll_back(Checkpoint.load(self._folder.checkpoint("best")))
        if not is_provisional and merit > -math.inf:
            self._count_gain(merit)
        if reached or self._is_out_of_patience:
            self.stop_reason = reached or "patience"

    @property
    def _measure(self) -> str:
        return self._config.evaluation.measure

    def _rank(self, result: Mapping[str, Any]) -> tuple[float, float]:
        """The return decides among equals, such as two that always succeed."""
        measures = by_measure(result)
        return self._config.evaluation.merit(measures), measures.get(RETURN, -math.inf)

    def _count_gain(self, score: float) -> None:
        counters, mark = self._counters, self._counters.score_at_last_gain
        if mark is None or score > mark + self._config.evaluation.min_gain:
            counters.score_at_last_gain, counters.checks_without_gain = score, 0
        else:
            counters.checks_without_gain += 1

    @property
    def _is_out_of_patience(self) -> bool:
        patience = self._config.evaluation.patience
        return patience is not None and self._counters.checks_without_gain >= patience
