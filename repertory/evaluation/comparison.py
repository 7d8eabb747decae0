"""Ranks groups of runs that differ only in their seeds."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from repertory.config.measures import INFO, RETURN, SUCCESS_RATE
from repertory.config.schema import EvaluationConfig
from repertory.errors import InputError, suggestion
from repertory.evaluation.intervals import ci95, is_within_noise
from repertory.runs.groups import by_settings, differing_keys
from repertory.runs.listing import StoredRun

Scored = tuple[StoredRun, Mapping[str, float]]
"""A run, and its measures."""


def ranked(
    scored: Sequence[Scored], by: EvaluationConfig
) -> list[tuple[StoredRun, dict[str, Any]]]:
    """Best first, each with one of its runs. docs/experiments.md describes the keys."""
    measures = {run.folder.path: found for run, found in scored}
    known = {name for found in measures.values() for name in found}
    if by.measure not in known:
        raise InputError(f"No run has {by.measure}. {suggestion(by.measure, known)}")
    groups = by_settings(run for run, _ in scored)
    keys = differing_keys([runs[0] for runs in groups])

    def values(runs: Sequence[StoredRun], name: str) -> list[float]:
        each = (measures[run.folder.path] for run in runs)
        return [found[name] for found in each if name in found]

    def means(runs: Sequence[StoredRun]) -> dict[str, float]:
        return {name: statistics.fmean(v) for name in sorted(known) if (v := values(runs, name))}

    groups.sort(key=lambda runs: (by.merit(means(runs)), means(runs)[RETURN]), reverse=True)
    result = []
    for runs in groups:
        best = next(other for other in groups if other[0].env_name == runs[0].env_name)
        found, own = means(runs), values(runs, by.measure)
        row = {
            "settings": {key: runs[0].config.get(key) for key in keys},
            "runs": len(runs),
            "mean_return": found[RETURN],
            "ci95": ci95(values(runs, RETURN)),
            **({SUCCESS_RATE: found[SUCCESS_RATE]} if SUCCESS_RATE in found else {}),
            "info": {k.removeprefix(INFO): v for k, v in found.items() if k.startswith(INFO)},
            "measure": {"name": by.measure, "mean": found.get(by.measure), "ci95": ci95(own)},
            "is_best": runs is best,
            "within_noise": None
            if runs is best
            else is_within_noise(own, values(best, by.measure)),
            "paths": [str(run.folder.location) for run in runs],
        }
        result.append((runs[0], row))
    return result
