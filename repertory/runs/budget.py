"""A run's budgets of steps, episodes, time and generations. It stops when any one is spent."""

from collections.abc import Mapping
from typing import Any

from repertory.config.draft import Draft, flattened
from repertory.config.schema import Config
from repertory.config.types import as_read
from repertory.errors import InputError
from repertory.runs.folder import RunFolder
from repertory.runs.summary import ENDED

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


def changes_in(given: Draft, folder: RunFolder) -> Draft:
    """Nothing, if the same command is merely run again, as it is when a pod or a job restarts."""
    saved = folder.draft()
    before = _as_read(saved)
    saved.absorb(given)
    after = _as_read(saved)
    if after["collect"]["workers"] == "auto":  # The run has made its choice.
        after["collect"]["workers"] = before["collect"]["workers"]
    return Draft() if after == before else given


def _as_read(draft: Draft) -> dict[str, Any]:
    """An algorithm's own keys as it will read them, so that `1e-3` equals 0.001."""
    values = draft.config.model_dump()
    own = {key: as_read(value) for key, value in flattened(values["algo"])}
    return values | {"algo": own}


def continuation(folder: RunFolder, changes: Draft) -> Draft | None:
    """The config to resume with, or None if the run has finished and nothing was changed."""
    draft = folder.draft()
    summary = folder.summary or {}
    has_ended = summary.get("status") in ENDED
    if has_ended:
        if not changes.values and summary["reason"] != "stopped":
            return None
        if summary["reason"] == "target_return":
            # Whoever asks for more than a target that was reached does not want to stop at it.
            draft.update({"target_return": None}, "resume")
        if summary["reason"] == "target":
            draft.update({"evaluation.target": None}, "resume")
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
            if share >= 1 and (key in changes.values or has_ended):
                flag = "--steps N" if key == "steps" else f"--set {key}=N"
                raise InputError(
                    f"{folder.location} has used {summary[_COUNTERS[key]]:,.0f} {key} already. "
                    f"Give a larger total with {flag}."
                )
    return draft
