"""The command `repertory runs`."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

from typer import Argument

from repertory.cli.display import duration, say, score, warn
from repertory.cli.tables import table
from repertory.config.measures import INFO, SUCCESS_RATE
from repertory.errors import InputError
from repertory.runs.fetching import fetched
from repertory.runs.groups import described, differing_keys
from repertory.runs.listing import RunState, StoredRun, find_runs, state_of
from repertory.service import options

_WORDS = ("folder", "environment", "algorithm", "status", "settings")
_CUT = "* Episodes were cut at evaluation.max_episode_steps."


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
            row |= {"score": score(now.best_return) + "*" * now.is_cut, "status": now.status}
            row |= {name: score(now.measures[name]) for name in chosen if name in now.measures}
            if SUCCESS_RATE in now.measures:
                row["success"] = f"{now.measures[SUCCESS_RATE]:.0%}"
        rows.append(dict.fromkeys(["steps", "score", "time"], "-") | row)
    headings = [
        *_WORDS[:3],
        "seed",
        "steps",
        "score",
        "success",
        *chosen,
        "status",
        "time",
        "settings",
    ]
    return table(headings, rows, _WORDS) + [_CUT] * any(now and now.is_cut for now in states)


def _as_data(run: StoredRun, now: RunState | None, keys: Sequence[str]) -> dict[str, Any]:
    data = {"path": str(run.folder.location), "env": run.env_name, "algo": run.algo_name}
    settings = {key: run.config.get(key) for key in keys}
    known = {**data, "seed": run.config.get("seed"), "settings": settings, "status": "damaged"}
    if now is None:
        return known
    known |= {
        key: getattr(now, key) for key in ("status", "env_steps", "wall_seconds", "best_return")
    }
    info = {k.removeprefix(INFO): v for k, v in now.measures.items() if k.startswith(INFO)}
    return known | {SUCCESS_RATE: now.measures.get(SUCCESS_RATE), "info": info}
