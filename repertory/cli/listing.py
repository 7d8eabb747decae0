"""The command `repertory runs`."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

from typer import Argument

from repertory.cli.display import duration, say, score, warn, with_interval
from repertory.cli.tables import table
from repertory.config.measures import INFO, SUCCESS_RATE, by_measure
from repertory.errors import InputError
from repertory.runs.fetching import fetched
from repertory.runs.groups import described, differing_keys
from repertory.runs.listing import LATEST, RunState, StoredRun, find_runs, number, state_of
from repertory.runs.summary import SELECTION, TRAINING
from repertory.service import options

_WORDS = ("folder", "environment", "algorithm", "status", "settings")
_MARKS = {LATEST: "~", TRAINING: "t", SELECTION: "^"}
_FOOTNOTES = {
    "~": "The latest evaluation. The best checkpoint is scored afresh when the run ends.",
    "t": "The last training episodes, with exploration. The run has no evaluations.",
    "^": "The highest of the run's evaluations, which flatters. Use `repertory evaluate`.",
    "*": "Episodes were cut at evaluation.max_episode_steps.",
}


def runs(
    path: Annotated[
        str | None, Argument(metavar="DIR", help="Where to look. Default: runs.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List the runs in or under a folder, with the settings in which they differ."""
    with fetched(root := path or "runs", "metrics.jsonl") as folder:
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
    alike: dict[tuple[str, str], list[StoredRun]] = {}
    for run in found:
        alike.setdefault((run.env_name, run.algo_name), []).append(run)
    keys = {kind: differing_keys(its) for kind, its in alike.items()}
    chosen, rows = sorted({run.measure for run in found if run.measure.startswith(INFO)}), []
    for run, now in zip(found, states, strict=True):
        row: dict[str, object] = {"folder": run.folder.location, "environment": run.env_name}
        row |= {
            "algorithm": run.algo_name,
            "seed": run.config.get("seed", "-"),
            "status": "damaged",
        }
        if keys[kind := (run.env_name, run.algo_name)]:
            row["settings"] = ", ".join(described(run, keys[kind], alike[kind]))
        if now:
            row |= {"steps": f"{now.env_steps:,.0f}", "time": duration(now.wall_seconds)}
            result, measures = now.result, by_measure(now.result)
            figure = with_interval(number(result.get("mean_return")), number(result.get("ci95")))
            row |= {"score": figure + _marks(now), "status": now.status}
            row |= {name: score(measures[name]) for name in chosen if name in measures}
            if failed := result.get("failed_episodes"):
                row["failed"] = f"{failed} of {result['episodes']}"
            if SUCCESS_RATE in measures:
                row["success"] = f"{measures[SUCCESS_RATE]:.0%}"
        rows.append(dict.fromkeys(["steps", "score", "time"], "-") | row)
    headings = [
        *_WORDS[:3],
        "seed",
        "steps",
        "score",
        "failed",
        "success",
        *chosen,
        "status",
        "time",
        "settings",
    ]
    used = "".join(_marks(now) for now in states if now)
    footnotes = [f"{mark} {text}" for mark, text in _FOOTNOTES.items() if mark in used]
    return table(headings, rows, _WORDS) + footnotes


def _marks(now: RunState) -> str:
    return _MARKS.get(now.scored_on or "", "") + ("*" if now.result.get("cut_episodes") else "")


def _as_data(run: StoredRun, now: RunState | None, keys: Sequence[str]) -> dict[str, Any]:
    data = {"path": str(run.folder.location), "env": run.env_name, "algo": run.algo_name}
    settings = {key: run.config.get(key) for key in keys}
    known = {**data, "seed": run.config.get("seed"), "settings": settings, "status": "damaged"}
    if now is None:
        return known
    result, measures = now.result, by_measure(now.result)
    return known | {
        **{key: getattr(now, key) for key in ("status", "env_steps", "wall_seconds", "scored_on")},
        "best_return": number(result.get("mean_return")),
        "ci95": result.get("ci95"),
        "failed_episodes": result.get("failed_episodes", 0),
        SUCCESS_RATE: measures.get(SUCCESS_RATE),
        "info": {k.removeprefix(INFO): v for k, v in measures.items() if k.startswith(INFO)},
    }
