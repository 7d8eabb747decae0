"""A run's budgets of steps, episodes, time and generations. It stops when any one is spent."""

from collections.abc import Collection, Mapping
from typing import Any

from repertory.config.draft import Draft, flattened
from repertory.config.kept_code import as_named, portable
from repertory.config.schema import Config
from repertory.config.secrets import unnamed
from repertory.config.types import as_read
from repertory.errors import InputError
from repertory.runs.folder import RunFolder
from repertory.runs.history import first_given
from repertory.runs.summary import ENDED

_COUNTERS = {
    "steps": "env_steps",
    "episodes": "episodes",
    "seconds": "wall_seconds",
    "generations": "updates",
}
_TARGETS = ("target_return", "evaluation.target")
LIMITS = (*_COUNTERS, *_TARGETS)
"""The keys that say when a run ends, and not what it learns."""


def shares_used(config: Config, counters: Mapping[str, Any]) -> dict[str, float]:
    """By the key of each budget that is set."""
    budgets = {key: getattr(config, key) for key in _COUNTERS}
    return {key: counters[_COUNTERS[key]] / budget for key, budget in budgets.items() if budget}


class Edited(InputError):
    """A command that continues a run has other settings than it had when it began that run."""


def changes_in(given: Draft, folder: RunFolder, changeable: Collection[str] = ()) -> Draft:
    """Nothing, if the same command is merely run again, as it is when a pod or a job restarts.

    Only the budget may differ, besides a secret and the `changeable` keys.
    """
    first_draft, first_in_file = first_given(folder.path)
    stored, first, now = (_as_read(folder, draft) for draft in (Draft(), first_draft, given))
    if now["collect.workers"] == "auto":  # The run has made its choice.
        now["collect.workers"] = stored["collect.workers"]
    changes, values = Draft(), dict(flattened(given.values))
    cure = f"Choose another --out for the new settings, or use `{folder.resume_command} --set`."
    for key, value in now.items():
        is_as_at_first = value == first.get(key)
        if value == stored.get(key) or key.startswith("code."):
            continue
        if key in _TARGETS and is_as_at_first:  # A resume has gone past it.
            continue
        is_new_secret = unnamed({key: value}) == unnamed({key: stored.get(key)})
        if key in (*LIMITS, *changeable) or is_new_secret:
            changes.update({key: values.get(key, value)}, given.origins.get(key, key), None)
        elif not is_as_at_first:
            raise Edited(
                f"{given.place(key)}{key} is {value}, and the run in {folder.location} has "
                f"{stored.get(key)}. {cure}"
            )
    for key in sorted(set(first_in_file) - values.keys() - set(LIMITS)):
        if not key.startswith(("code.", "env.import_path")):
            raise Edited(f"{key} is no longer set, and the run in {folder.location} has it. {cure}")
    return changes


def _as_read(folder: RunFolder, changes: Draft) -> dict[str, Any]:
    """By dotted key. An algorithm's own are as it will read them, so that `1e-3` equals 0.001."""
    draft = folder.draft()
    draft.absorb(changes)
    values = flattened(portable(as_named(draft.config.model_dump(mode="json"))))
    return {key: as_read(value) if key.startswith("algo.") else value for key, value in values}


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
