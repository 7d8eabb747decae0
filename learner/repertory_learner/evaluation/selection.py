"""Decides what follows from a score: a new best, a roll-back, or the end of the run."""

import dataclasses
import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

from repertory.config.limits import LIMITS, are_kept, limits_in
from repertory.config.measures import CORRECTED_SHARE, GROUPS, HELP, RETURN, SUCCESS_RATE, Rank
from repertory.config.schema import Config
from repertory.multi_agent.rivalry import may_be_rivals
from repertory.runs.checkpoint import Checkpoint, whole_or_set_aside
from repertory.runs.folder import RunFolder
from repertory_learner import metrics
from repertory_learner.reporting.records import Records
from repertory_learner.training import Training

log = logging.getLogger(__name__)

Result = Mapping[str, Any]
"""As `evaluate --json` prints it."""

_KEPT = ("mean_return", "episodes", "cut_episodes", "failed_episodes", SUCCESS_RATE, *HELP, *GROUPS)
_SCORED_EPISODES = "scored_episodes"
"""Among a checkpoint's counters, where `episodes` are those of training."""


class ModelSelection:
    def __init__(self, training: Training, folder: RunFolder, records: Records) -> None:
        self._training = training
        self._counters = training.counters
        self._config = training.plan.config
        self._rank = self._config.evaluation.rank
        self._records = records
        self._folder = folder
        self.stop_reason: str | None = None
        """The config key that ends the run, once one does."""
        self.latest_result: Result = {}
        self.best_result: Result = {}
        """The highest of many, and so too high to report."""
        self.to_score_again: Checkpoint | None = None
        """The best of an earlier start, since which the task or its code may have changed."""
        self._best_is_provisional, self._has_rivals = True, False
        self._last_was_confirmed = False
        if saved := whole_or_set_aside(folder.checkpoint("best")):
            self._take_up(saved)
        measure = f"-{self._measure}" if self._config.evaluation.minimize else self._measure
        if self._counters.gain_measure != measure:  # A resume has changed it.
            self._counters.gain_measure, self._counters.score_at_last_gain = measure, None
        if self._is_out_of_patience:  # Whoever resumes such a run wants it to try again.
            self._counters.checks_without_gain = 0

    def target_reached(self, result: Result, margin: int = 0) -> str | None:
        """The key of a target that this result reaches, give or take `margin` times its interval.

        One with a failed episode reaches none, since that episode may only have lost less. Nor
        does one that may break a limit, or that has had help.
        """
        config, evaluation = self._config, self._config.evaluation
        is_within_limits = are_kept(result.get(LIMITS, {}), margin=-1 if margin > 0 else 1)
        if result.get("failed_episodes") or result.get(CORRECTED_SHARE) or not is_within_limits:
            return None
        intervals = result.get("intervals", {})
        mean_return = result["mean_return"] + margin * (intervals.get(RETURN) or 0)
        if config.target_return is not None and mean_return >= config.target_return:
            return "target_return"
        if evaluation.target is not None:
            needed = evaluation.merit({evaluation.measure: evaluation.target})
            merit = self._rank(result).merit + margin * (intervals.get(evaluation.measure) or 0)
            return "target" if merit >= needed else None
        return None

    def may_be_at_target(self, result: Result) -> bool:
        """The run's few seeds may be hard ones, on which a policy that is at it never seems so."""
        is_record = self._rank(result) > self._rank(self.best_result)
        is_promising = is_record or self._last_was_confirmed
        return bool(self.target_reached(result, margin=1 if is_promising else 0))

    def is_best_but_for_limits(self, result: Result) -> bool:
        return self._rank({**result, LIMITS: {}}) >= self._rank(self.best_result)

    def beats_all(self, result: Result, latest: Result) -> bool:
        """Whether it ranks above both the best and the `latest`, which is yet to be judged."""
        if self._has_rivals and self._measure == RETURN:
            return False
        return self._rank(result) > max(self._rank(self.best_result), self._rank(latest))

    def accepts(self, first: Result, confirming: Result) -> bool:
        """Whether a confirming result replaces that of the first episodes.

        If those fell short, it must be clearly at the target, or the second in a row that is at it.
        Many policies are tried so, and the first to get there would often owe that to luck.
        """
        is_confirmed = bool(self.target_reached(confirming))
        is_second = is_confirmed and self._last_was_confirmed
        self._last_was_confirmed = is_confirmed
        is_clear = bool(self.target_reached(confirming, margin=-1))
        return is_second or is_clear or bool(self.target_reached(first))

    def judge(
        self,
        checkpoint: Checkpoint,
        result: Result,
        agent_returns: Sequence[Sequence[float]] = (),
        is_provisional: bool = False,
    ) -> None:
        """A provisional score is of too few episodes. It only makes a `best` for want of one."""
        goes_by_return = self._measure == RETURN  # Another measure is the user's choice.
        if goes_by_return:
            self._look_for_rivals(agent_returns)
        self.latest_result, rank = result, self._rank(result)
        reached = None if is_provisional else self.target_reached(result)
        earlier_best = self.best_result
        own_target = "target_return" if goes_by_return else "target"
        if self._has_rivals and goes_by_return:
            is_best = True
        elif is_provisional != self._best_is_provisional:
            is_best = not is_provisional  # A full score beats a provisional one, however high.
        else:
            is_best = rank >= self._rank(self.best_result) or reached == own_target
        if is_best:
            self.make_best(checkpoint, result, is_provisional)
        if not rank.is_measured:
            self._training.warnings.no_measure(self._measure)

        drop, best = self._config.evaluation.roll_back, self._rank(self.best_result)
        if rank.merit > best.merit and rank.independence < best.independence:
            self._training.warnings.passed_over_for_help()
        rolls_back = not is_provisional and drop is not None and rank.merit < best.merit - drop
        self._record(checkpoint, result, rolls_back)
        if rolls_back:
            log.info("The score is %g below the best. Going back to that.", best.merit - rank.merit)
            self._training.roll_back(Checkpoint.load(self._folder.checkpoint("best")))
        if not is_provisional and rank.is_measured:
            self._count_gain(rank, best, earlier_best)
        if reached or self._is_out_of_patience:
            self.stop_reason = reached or "patience"

    def make_best(
        self, checkpoint: Checkpoint, result: Result, is_provisional: bool = False
    ) -> None:
        self.best_result, self._best_is_provisional = result, is_provisional
        self.to_score_again = None
        score = {key: result[key] for key in _KEPT if key in result}
        score[_SCORED_EPISODES] = score.pop("episodes")
        flags = {"is_provisional": is_provisional, "has_rivals": self._has_rivals}
        # Of an earlier score, only what the new one has too would be overwritten.
        counters = {k: v for k, v in checkpoint.counters.items() if k in vars(self._counters)}
        best = dataclasses.replace(
            checkpoint, config=self._config.model_dump_json(), counters=counters | score | flags
        )
        best.save(self._folder.checkpoint("best"))

    def _take_up(self, best: Checkpoint) -> None:
        counters = self._counters
        is_same_task = _task(Config.model_validate_json(best.config)) == _task(self._config)
        self._has_rivals = best.counters.get("has_rivals", False)
        if not is_same_task:
            counters.score_at_last_gain, counters.checks_without_gain = None, 0
        if self._config.evaluation.episodes:
            self.to_score_again = best
        elif is_same_task:
            result = {key: best.counters[key] for key in _KEPT if key in best.counters}
            self.best_result = result | limits_in(result, self._config.constraints)
            self._best_is_provisional = best.counters.get("is_provisional", False)
        else:  # Only episodes of the new task can say which checkpoint is best at it.
            counters.forget_recent_episodes()

    def _look_for_rivals(self, agent_returns: Sequence[Sequence[float]]) -> None:
        names = self._training.plan.spaces.names
        if not self._has_rivals and may_be_rivals(self._config.agents, names, agent_returns):
            self._has_rivals = True
            self._training.warnings.rivals()

    def _record(self, checkpoint: Checkpoint, result: Result, rolls_back: bool) -> None:
        notes = {"rolled_back": True} if rolls_back else {}
        if not self._config.evaluation.episodes:
            self._records.selection(checkpoint.counters, {**result, **notes})
            return
        metrics.show_evaluation(result, self.best_result, result.get("scenarios", {}))
        metrics.show_parts("evaluation", result)
        self._records.evaluation(checkpoint.counters, {**result, **notes})

    @property
    def _measure(self) -> str:
        return self._config.evaluation.measure

    def _count_gain(self, rank: Rank, best: Rank, earlier_best: Result) -> None:
        was_within_limits = are_kept(earlier_best.get(LIMITS, {}), margin=1)
        before = self._rank(earlier_best)
        counters, mark = self._counters, self._counters.score_at_last_gain
        is_sound = rank.completed >= best.completed and rank.limits >= best.limits
        is_sound &= rank.independence >= best.independence
        score = rank.merit if is_sound else -math.inf
        # Coming closer to the limits costs score, and so does doing without help.
        if rank == best and (not was_within_limits or rank.independence > before.independence):
            mark = None
        if score > (-math.inf if mark is None else mark + self._config.evaluation.min_gain):
            counters.score_at_last_gain, counters.checks_without_gain = score, 0
        else:
            counters.checks_without_gain += 1

    @property
    def _is_out_of_patience(self) -> bool:
        patience = self._config.evaluation.patience
        return patience is not None and self._counters.checks_without_gain >= patience


def _task(config: Config) -> object:
    """Scores can be compared only where this is equal."""
    env, evaluation, code = config.env, config.evaluation, config.code.environment
    made_by = code.digest if code else env.id
    on_evaluations = bool(evaluation.episodes)
    limits = env.max_episode_steps, evaluation.max_episode_steps
    return made_by, env.kwargs, env.wrappers, limits, on_evaluations, sorted(config.constraints)
