"""A run's budgets of steps, episodes, time and generations. It stops when any one is spent."""

from collections.abc import Mapping
from typing import Any

from repertory.config.draft import Draft
from repertory.config.schema import Config
from repertory.errors import InputError
from repertory.runs.folder import RunFolder

_COUNTERS = {
    "steps": "env_steps",
    "episodes": "episodes",
    "seconds": "wall_seconds",
    "generations": "updates",
}


def shares_used(config: Config, counters: Mapping[str, Any]) -> dict[str, float]:
    """By the key of each budget that is set."""
    budgets = {key: getattr(config, key) for key in _COUNTERS}
    return {key: counters[_COUNTERS[key]] / budget for key, budget in budgets.items() if budget}


def continuation(folder: RunFolder, changes: Draft) -> Draft | None:
    """The config to resume with, or None if the run has finished and nothing was changed."""
    draft = folder.draft()
    summary = folder.summary or {}
    if summary.get("status") == "finished":
        if not changes.values and summary["reason"] != "stopped":
            return None
        if summary["reason"] == "target_return":
            # Whoever asks for more than a target that was reached does not want to stop at it.
            draft.update({"target_return": None}, "resume")
    before = draft.config.collect
    draft.absorb(changes)
    streams, width = draft.config.collect.streams, before.slot_streams
    has_slots = "slots" in before.model_fields_set and "slots" not in changes.values.get(
        "collect", {}
    )
    if has_slots and streams != before.streams and streams % width == 0:
        draft.update({"collect.slots": streams // width}, "resume")  # Slots keep their size.
    if summary:
        for key, share in shares_used(draft.config, summary).items():
            if share >= 1 and (key in changes.values or summary["status"] == "finished"):
                flag = "--steps N" if key == "steps" else f"--set {key}=N"
                raise InputError(
                    f"{folder.path} has used {summary[_COUNTERS[key]]:,.0f} {key} already. "
                    f"Give a larger total with {flag}."
                )
    return draft
