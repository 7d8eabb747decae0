"""The command `repertory runs`."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

from typer import Argument

from repertory.cli.display import duration, percent, say, score, warn, with_interval
from repertory.cli.tables import table
from repertory.config.limits import LIMITS, are_kept
from repertory.config.measures import (
    CORRECTED_SHARE,
    HELP,
    OF_INFO,
    SUCCESS_RATE,
    by_measure,
    grouped,
)
from repertory.errors import InputError
from repertory.runs.fetching import fetched
from repertory.runs.folder import RunFolder
from repertory.runs.groups import by_task, described, differing_keys
from repertory.runs.listing import LATEST, RunState, StoredRun, find_runs, number, state_of
from repertory.runs.summary import SELECTION, TRAINING
from repertory.service import options

_WORDS = ("folder", "environment", "algorithm", "status", "settings")
_DAMAGED = {"status": "damaged", "steps": "-", "score": "-", "time": "-"}
_MARKS = {LATEST: "~", TRAINING: "t", SELECTION: "^"}
_FOOTNOTES = {
    "~": "The latest evaluation. The best checkpoint is scored afresh when the run ends.",
    "t": "The last training episodes, with exploration. The run has no evaluations.",
    "^": "The highest of the run's evaluations, which flatters. Use `repertory evaluate`.",
    "!": "It breaks a limit under `constraints`.",
    "*": "Episodes were cut at evaluation.max_episode_steps.",
}


def runs(
    path: Annotated[
        str | None, Argument(metavar="DIR", help="Where to look. Default: runs.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List the runs in or under a folder, with the settings in which they differ.

    A run is `killed` if it stopped without a summary, and `damaged` if that cannot be read.
    """
    root = path or "runs"
    with fetched(root, "metrics.jsonl") as folder:
        found, problems = find_runs([folder] if path or folder.exists() else [])
        states = [_state(run, problems) for run in found]
        if as_json:
            keys = differing_keys(found)
            each = zip(found, states, strict=True)
            say(json.dumps([_as_data(run, state, keys) for run, state in each], default=str))
        elif found:
            say("\n".join(_lines(found, states)))
        else:
            say(f"There are no runs in {root}. Start one with: repertory train cartpole-ppo")
    for problem in problems:
        warn(problem)


def _state(run: StoredRun, problems: list[str]) -> RunState | None:
    try:
        return state_of(run)
    except InputError as error:
        problems.append(str(error))
        return None


def _lines(found: Sequence[StoredRun], states: Sequence[RunState | None]) -> list[str]:
    settings: dict[RunFolder, str] = {}
    for alike in by_task(found):
        if keys := differing_keys(alike):
            settings |= {run.folder: ", ".join(described(run, keys, alike)) for run in alike}
    measures = sorted({run.measure for run in found if run.measure.startswith(OF_INFO)})
    rows = []
    for run, state in zip(found, states, strict=True):
        row = {"folder": run.folder.location, "environment": run.env_name}
        row |= {"algorithm": run.algo_name, "seed": run.config.get("seed", "-")}
        if run.folder in settings:
            row["settings"] = settings[run.folder]
        rows.append(row | (_cells(state, measures) if state else _DAMAGED))
    figures = ["seed", "steps", "score", "corrected", "failed", "success", *measures]
    headings = ["folder", "environment", "algorithm", *figures, "status", "time", "settings"]
    used = "".join(_marks(state) for state in states if state)
    footnotes = [f"{mark} {text}" for mark, text in _FOOTNOTES.items() if mark in used]
    return table(headings, rows, _WORDS) + footnotes


def _cells(state: RunState, names: Sequence[str]) -> dict[str, str]:
    result, measures = state.result, by_measure(state.result)
    figure = with_interval(number(result.get("mean_return")), number(result.get("ci95")))
    cells = {"steps": f"{state.env_steps:,.0f}", "time": duration(state.wall_seconds)}
    cells |= {"score": figure + _marks(state), "status": state.status}
    cells |= {name: score(measures[name]) for name in names if name in measures}
    if failed := result.get("failed_episodes"):
        cells["failed"] = f"{failed} of {result['episodes']}"
    if CORRECTED_SHARE in measures:
        cells["corrected"] = percent(measures[CORRECTED_SHARE])
    if SUCCESS_RATE in measures:
        cells["success"] = f"{measures[SUCCESS_RATE]:.0%}"
    return cells


def _marks(state: RunState) -> str:
    marks = _MARKS.get(state.scored_on or "", "")
    marks += "" if are_kept(state.result.get(LIMITS, {})) else "!"
    return marks + ("*" if state.result.get("cut_episodes") else "")


def _as_data(run: StoredRun, state: RunState | None, keys: Sequence[str]) -> dict[str, Any]:
    data = {"path": str(run.folder.location), "env": run.env_name, "algo": run.algo_name}
    settings = {key: run.config.get(key) for key in keys}
    known = {**data, "seed": run.config.get("seed"), "settings": settings, "status": "damaged"}
    if state is None:
        return known
    result, measures = state.result, by_measure(state.result)
    return known | {
        **{
            key: getattr(state, key) for key in ("status", "env_steps", "wall_seconds", "scored_on")
        },
        "best_return": number(result.get("mean_return")),
        "ci95": result.get("ci95"),
        "failed_episodes": result.get("failed_episodes", 0),
        SUCCESS_RATE: measures.get(SUCCESS_RATE),
        **{name: measures[name] for name in HELP if name in measures},
        **grouped(measures),
        LIMITS: result.get(LIMITS, {}),
    }
