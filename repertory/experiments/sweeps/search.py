"""Optuna's TPE chooses each trial from those before it, and a median rule prunes poor ones."""

import math
import statistics
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from repertory.config.limits import Standing
from repertory.config.measures import INFO_SUM, Rank, by_measure
from repertory.experiments.sweeps.grid import corners
from repertory.experiments.sweeps.space import Point, Space, ValueList
from repertory.experiments.sweeps.sweep import Best, Sweep
from repertory.runs.results import Progress

_CHECKS = 10
"""How often a trial is compared with the others. Nothing is pruned before the third time."""
_RANDOM_TRIALS = 5
_BELOW_ANY_MERIT = -1e100
_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class Search:
    """An Optuna study, which is rebuilt from `trials` in the sweep's state of plain JSON."""

    def __init__(self, sweep: Sweep, space: Space, seeds: Sequence[int]) -> None:
        self._sweep, self._space, self._seeds = sweep, space, seeds
        self._trials: list[dict[str, Any]] = sweep.folder.state.setdefault("trials", [])
        self._distributions = {key: _distribution(axis) for key, axis in space.items()}
        first = sweep.draft_for(corners(space)[0]).config
        has_spare_copies = not first.env.single_instance and first.env.spaces is None
        self._has_evaluations = has_spare_copies and first.evaluation.episodes > 0
        self._lock = threading.Lock()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(
                n_startup_trials=_RANDOM_TRIALS, seed=(seeds[0] + len(self._trials)) % 2**32
            ),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=3),
        )
        for record in self._trials:
            if record["state"] in ("complete", "pruned"):
                self._study.add_trial(self._as_trial(record))

    def run(self, count: int) -> Best | None:
        """Trains until there are `count` trials, and returns the best that ran to its end."""
        self._sweep.check(corners(self._space))
        unfinished = [record for record in self._trials if record["state"] in ("running", "failed")]
        new = [None] * (count - len(self._trials))
        self._sweep.each(self._try, [*unfinished, *new])
        complete = [record for record in self._trials if record["state"] == "complete"]
        if not complete:
            return None
        best = max(complete, key=_place)
        return Best(best["name"], self._point(best["params"]), _standing(best).is_kept)

    def _try(self, unfinished: dict[str, Any] | None) -> None:
        trial, record = self._begin(unfinished)
        is_pruned, ranks = False, list[Rank]()
        point = self._point(record["params"])

        def should_stop(progress: Progress) -> bool:
            nonlocal is_pruned
            check, merit = str(int(progress.fraction * _CHECKS)), self._merit(progress, point)
            if not (ranks or is_pruned) and progress.fraction < 1 and merit > -math.inf:
                with self._lock:
                    if check not in record["checks"]:
                        trial.report(record["checks"].setdefault(check, merit), int(check))
                        is_pruned = trial.should_prune()
                if is_pruned:
                    notice = f"{record['name']} is below the median, and is pruned."
                    self._sweep.observer.on_notice(notice)
            return is_pruned

        for seed in self._seeds:
            name = f"{record['name']},seed={seed}"
            run = self._sweep.train(name, point, seed, None, should_stop)
            if is_pruned or run is None:
                break
            ranks.append(self._sweep.rank(name))
        is_complete = len(ranks) == len(self._seeds) and min(ranks).is_measured
        with self._lock:
            if is_complete:
                record["state"] = "complete"
                record["merit"] = statistics.fmean(rank.merit for rank in ranks)
                record["completed"] = statistics.fmean(rank.completed for rank in ranks)
                record["limits"] = min(rank.limits for rank in ranks)
            else:
                record.update(state="pruned" if is_pruned else "failed", merit=None)
            self._study.tell(trial, _objective(record), _STATES[record["state"]])
            self._sweep.folder.save()

    def _begin(self, record: dict[str, Any] | None) -> tuple[Any, dict[str, Any]]:
        with self._lock:
            if record:
                self._study.enqueue_trial(record["params"])
                record["checks"] = {}
                return self._study.ask(self._distributions), record
            trial = self._study.ask(self._distributions)
            name = f"trial={len(self._trials) + 1}"
            record = {"name": name, "params": trial.params, "state": "running", "checks": {}}
            self._trials.append(record)
            self._sweep.folder.save()
            return trial, record

    def _merit(self, progress: Progress, point: Point) -> float:
        """A score beyond a limit counts as none, or it would prune the trials that keep it."""
        if self._has_evaluations:
            mean_return, measures = progress.evaluation_return, progress.evaluation_measures
        else:
            mean_return, measures = progress.mean_return, progress.measures
        constraints = self._sweep.draft_for(point).config.constraints if measures else {}
        if any(measures.get(INFO_SUM + key, 0) > limit for key, limit in constraints.items()):
            return -math.inf
        return self._sweep.judging.merit(by_measure({"mean_return": mean_return}) | measures)

    def _point(self, params: dict[str, Any]) -> Point:
        """Turns Optuna's parameters into values. It knows a listed one by its index."""
        return {
            key: axis.values[params[key]] if isinstance(axis, ValueList) else params[key]
            for key, axis in self._space.items()
        }

    def _as_trial(self, record: dict[str, Any]) -> Any:
        return optuna.trial.create_trial(
            state=_STATES[record["state"]],
            value=_objective(record),
            params=record["params"],
            distributions=self._distributions,
            intermediate_values={int(check): merit for check, merit in record["checks"].items()},
        )


def _place(record: Mapping[str, Any]) -> tuple[float, Standing, float]:
    """A complete trial's, in the order of `Rank`."""
    return record.get("completed", 1), _standing(record), record["merit"]


def _standing(record: Mapping[str, Any]) -> Standing:
    """That of the trial's worst seed."""
    return Standing(*record.get("limits", ()))


def _objective(record: Mapping[str, Any]) -> float | None:
    """TPE goes only by the trials' order, in which those that break a limit come last."""
    standing = _standing(record)
    merit: float | None = record["merit"]
    return merit if standing.is_kept else _BELOW_ANY_MERIT * (1 - standing.closeness)


def _distribution(axis: Any) -> Any:
    if isinstance(axis, ValueList):
        return CategoricalDistribution(range(len(axis.values)))
    kind = IntDistribution if axis.is_whole else FloatDistribution
    return kind(axis.low, axis.high, log=axis.is_logarithmic)
