"""Ranks groups of runs that differ only in their seeds."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from repertory.config.limits import LIMITS, are_kept, standing
from repertory.config.measures import (
    AGAINST_CONTROLLER,
    CONTROLLER,
    CORRECTED_SHARE,
    LARGEST_CORRECTION,
    RETURN,
    SUCCESS_RATE,
    by_measure,
    empty_sums,
    grouped,
)
from repertory.config.schema import EvaluationConfig
from repertory.errors import InputError, suggestion
from repertory.evaluation.intervals import ci95, is_within_noise
from repertory.runs.groups import by_settings, differing_keys
from repertory.runs.listing import StoredRun

_COUNTS = ("episodes", "failed_episodes", "cut_episodes")

Scored = tuple[StoredRun, Mapping[str, Any]]
"""A run, and its result as `evaluate --json` prints it."""


def ranked(
    scored: Sequence[Scored], by: EvaluationConfig
) -> list[tuple[StoredRun, dict[str, Any]]]:
    """Returns one run of each group with the group's row of `compare --json`, best first."""
    results = {run.folder.path: result for run, result in scored}
    known = {name for result in results.values() for name in by_measure(result)}
    if by.measure not in known:
        raise InputError(f"No run has {by.measure}. {suggestion(by.measure, known)}")
    groups = by_settings(run for run, _ in scored)
    keys = differing_keys([runs[0] for runs in groups])

    def values(runs: Sequence[StoredRun], name: str) -> list[float]:
        each = (empty_sums([name]) | by_measure(results[run.folder.path]) for run in runs)
        return [measures[name] for measures in each if name in measures]

    def pooled(runs: Sequence[StoredRun]) -> dict[str, Any]:
        means = {name: statistics.fmean(values(runs, name)) for name in known if values(runs, name)}
        result = {
            "mean_return": means[RETURN],
            "ci95": ci95(values(runs, RETURN)),
            **{key: sum(results[run.folder.path][key] for run in runs) for key in _COUNTS},
            **{
                name: means[name]
                for name in (SUCCESS_RATE, CORRECTED_SHARE, LARGEST_CORRECTION)
                if name in means
            },
            **grouped(means),
        }
        # A mean over runs would hide one that breaks a limit.
        worst = min((results[run.folder.path].get(LIMITS, {}) for run in runs), key=standing)
        return result | ({LIMITS: worst} if worst else {})

    groups.sort(key=lambda runs: by.rank(pooled(runs)), reverse=True)
    rows = []
    for runs in groups:
        best = next(other for other in groups if other[0].env_name == runs[0].env_name)
        result, own = pooled(runs), values(runs, by.measure)
        fails_more = by.rank(result).completed < by.rank(pooled(best)).completed
        breaks_limits = not are_kept(result.get(LIMITS, {}))
        needs_more_help = by.rank(result).independence < by.rank(pooled(best)).independence
        is_sound = not (fails_more or breaks_limits or needs_more_help)
        within_noise = is_sound and is_within_noise(own, values(best, by.measure))
        mean = by_measure(result).get(by.measure)
        row = {
            "settings": {key: runs[0].config.get(key) for key in keys},
            "runs": len(runs),
            **result,
            "measure": {"name": by.measure, "mean": mean, "ci95": ci95(own)},
            **_against_controller([results[run.folder.path] for run in runs]),
            "is_best": runs is best,
            "fails_more": fails_more,
            "breaks_limits": breaks_limits,
            **({"needs_more_help": needs_more_help} if CORRECTED_SHARE in known else {}),
            "within_noise": None if runs is best else within_noise,
            "paths": [str(run.folder.location) for run in runs],
        }
        rows.append((runs[0], row))
    return rows


def _against_controller(results: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """A single run's intervals are over its episodes, and a group's over its runs."""
    if not all(AGAINST_CONTROLLER in result for result in results):
        return {}
    gaps = dict(results[0][AGAINST_CONTROLLER])
    for name in gaps if len(results) > 1 else ():
        each = [result[AGAINST_CONTROLLER].get(name) for result in results]
        means = [gap["mean"] for gap in each if gap]
        gaps[name] = {"mean": statistics.fmean(means), "ci95": ci95(means)}
    return {CONTROLLER: results[0][CONTROLLER], AGAINST_CONTROLLER: gaps}
