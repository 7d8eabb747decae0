"""Decides what follows from a score: a new best, a roll-back, or the end of the run."""

import dataclasses
import logging
import statistics
from collections.abc import Sequence

from repertory.runs.checkpoint import Checkpoint, whole_or_set_aside
from repertory.runs.folder import RunFolder
from repertory_learner import metrics
from repertory_learner.reporting.records import Records
from repertory_learner.training import Training

log = logging.getLogger(__name__)


class ModelSelection:
    def __init__(self, training: Training, folder: RunFolder, records: Records) -> None:
        self._training = training
        self._counters = training.counters
        self._config = training.plan.config
        self._records = records
        self._folder = folder
        self.stop_reason: str | None = None
        """The config key that ends the run, once one does."""
        self.latest: float | None = None
        self.best: float | None = None
        self.latest_cut = self.best_cut = 0
        """Their episodes that were cut at `evaluation.max_episode_steps`."""
        self._best_is_provisional = True
        if saved := whole_or_set_aside(self._folder.checkpoint("best")):
            self.best = saved.counters["mean_return"]
            self.best_cut = saved.counters.get("cut_episodes", 0)
            self._best_is_provisional = saved.counters.get("is_provisional", False)
        if self._is_out_of_patience:  # Whoever resumes such a run wants it to try again.
            self._counters.checks_without_gain = 0

    def reaches_target(self, returns: Sequence[float]) -> bool:
        target = self._config.target_return
        return target is not None and statistics.fmean(returns) >= target

    def judge(
        self,
        checkpoint: Checkpoint,
        returns: Sequence[float],
        is_provisional: bool = False,
        agent_returns: Sequence[float] = (),
        cut: int = 0,
    ) -> None:
        """A provisional score is of too few episodes. It only makes a `best` for want of one."""
        score = self.latest = statistics.fmean(returns)
        self.latest_cut, notes = cut, {"cut_episodes": cut} if cut else {}
        reached = not is_provisional and self.reaches_target(returns)
        if is_provisional != self._best_is_provisional:
            is_best = not is_provisional  # A full score beats a provisional one, however high.
        else:
            is_best = reached or self.best is None or score >= self.best
        if is_best:
            self.best, self.best_cut, self._best_is_provisional = score, cut, is_provisional
            scored = checkpoint.counters | {"mean_return": score, "is_provisional": is_provisional}
            dataclasses.replace(checkpoint, counters=scored | notes).save(
                self._folder.checkpoint("best")
            )
        assert self.best is not None
        metrics.RETURN.labels("evaluation").set(score)
        metrics.RETURN.labels("best").set(self.best)
        metrics.CUT_EPISODES.set(cut)

        drop = self._config.evaluation.roll_back
        rolls_back = not is_provisional and drop is not None and score < self.best - drop
        metrics.show_parts("evaluation", parts := self._training.plan.summed_up(agent_returns))
        notes |= {"rolled_back": True} if rolls_back else {}
        self._records.evaluation(checkpoint.counters, score, len(returns), {**parts, **notes})
        if rolls_back:
            log.info("The score fell from %g to %g. Going back to the best.", self.best, score)
            self._training.roll_back(Checkpoint.load(self._folder.checkpoint("best")))
        if not is_provisional:
            self._count_gain(score)
        if reached or self._is_out_of_patience:
            self.stop_reason = "target_return" if reached else "patience"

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
