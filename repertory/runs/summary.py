"""What `summary.json` says of how a run ended, and of its score."""

from collections.abc import Mapping
from typing import Any

from repertory.config.limits import LIMITS
from repertory.config.measures import AGAINST_CONTROLLER, CONTROLLER, GROUPS, HELP, SUCCESS_RATE

ENDED = ("finished", "stopped", "untrained")
"""The statuses of a run that has ended by itself or by order, and is not started again."""

FRESH, TRAINING, SELECTION = "fresh", "training", "selection"
"""The episodes that a score is of. Only earlier releases reported those that chose `best`."""

_COPIED = (
    "ci95",
    "intervals",
    "cut_episodes",
    "failed_episodes",
    SUCCESS_RATE,
    *HELP,
    *GROUPS,
    LIMITS,
    CONTROLLER,
    AGAINST_CONTROLLER,
    "agents",
    "teams",
)


def status_for(reason: str | None, updates: int) -> str:
    """`reason` is the key that ended the run, `stopped` for a client, or None for a signal."""
    if reason is None:
        return "interrupted"
    if not updates:
        return "untrained"
    return "stopped" if reason == "stopped" else "finished"


def score_entries(result: Mapping[str, Any], scored_on: str, measure: str) -> dict[str, Any]:
    return {
        "best_return": result["mean_return"],
        "scored_on": scored_on,
        "scored_episodes": result["episodes"],
        "measure": measure,
        **{key: result[key] for key in _COPIED if key in result},
    }


def result_in(summary: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `score_entries`. Empty if the run has no score."""
    if summary.get("best_return") is None:
        return {}
    named = {"mean_return": summary["best_return"], "episodes": summary.get("scored_episodes")}
    return named | {key: summary[key] for key in _COPIED if key in summary}
