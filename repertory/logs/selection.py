"""Finds the columns or arrays of a log that hold each part of a step."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

from repertory.config.columns import ColumnsConfig
from repertory.errors import InputError, suggestion
from repertory.system.text import one_line, shortened

USUAL_NAMES = {
    "observation": ("observations", "observation", "obs"),
    "next_observation": ("next_observations", "next_observation", "next_obs"),
    "action": ("actions", "action"),
    "action_mask": ("action_mask", "action_masks", "infos/action_mask"),
    "reward": ("rewards", "reward"),
    "terminated": ("terminated", "terminals", "terminal", "terminations"),
    "truncated": ("truncated", "timeouts", "timeout", "truncations"),
    "done": ("dones", "done"),
    "episode": ("episode", "episode_id", "episode_index"),
}
"""For each part of a step, what D4RL, Minari, Gymnasium and others call it."""

_NESTED = ("observation", "next_observation", "action")

Selection: TypeAlias = dict[str, list[str]]
"""The columns of each part. A part of a nested space has a name like observation/goal."""


def selected(names: Sequence[str], columns: ColumnsConfig, with_rewards: bool) -> Selection:
    """Selects what `columns` names, and for each other part whatever has one of its usual names."""
    chosen = {
        part: [_find(name, names, part) for name in wanted]
        for part, wanted in named(columns).items()
    }
    taken = {name for own in chosen.values() for name in own}
    given = {part.partition("/")[0] for part in chosen}
    given |= {part for part, value in columns if isinstance(value, bool)}
    if columns.observation:  # What follows under its usual name may be another observation.
        given.add("next_observation")
    for part in USUAL_NAMES.keys() - given:
        chosen |= _by_usual_name(part, [name for name in names if name not in taken])
    for part in ("observation", "action"):
        if not any(key.partition("/")[0] == part for key in chosen):
            raise InputError(
                f"It has no {USUAL_NAMES[part][0]}. Name what holds them with columns.{part}. "
                f"It has {_listed(names)}."
            )
    if not with_rewards:
        chosen.pop("reward", None)
    return chosen


def named(columns: ColumnsConfig) -> Selection:
    chosen: Selection = {}
    for part in USUAL_NAMES:
        wanted: Any = getattr(columns, part, None)
        if isinstance(wanted, dict):
            chosen |= {f"{part}/{key}": names for key, names in wanted.items() if names}
        elif wanted and not isinstance(wanted, bool):
            chosen[part] = wanted if isinstance(wanted, list) else [wanted]
    return chosen


def _by_usual_name(part: str, names: Collection[str]) -> Selection:
    """Finds a part by the first of its usual names that exists, which may be an HDF5 group."""
    for usual in USUAL_NAMES[part]:
        if found := [name for name in names if folded(name) == usual]:
            return {part: [_find(usual, found, part)]}
        inside = [name for name in names if name.startswith(f"{usual}/")]
        if inside and part in _NESTED:
            return {part + name.removeprefix(usual): [name] for name in inside}
    return {}


def folded(name: str) -> str:
    """Normalises a name, so that its spacing and letter case do not matter."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def _find(wanted: str, names: Sequence[str], part: str) -> str:
    found = [name for name in names if name == wanted]
    found = found or [name for name in names if folded(name) == folded(wanted)]
    if len(found) > 1:
        raise InputError(f"It has {len(found)} columns named {wanted}. Rename all but one.")
    if not found:
        guess = suggestion(wanted, names)
        cure = one_line(guess) if guess.endswith("?") else f"It has {_listed(names)}."
        key = part.replace("/", ".")
        raise InputError(f"It has no {wanted}, which columns.{key} names. {cure}")
    return found[0]


def _listed(names: Sequence[str]) -> str:
    return one_line(shortened(", ".join(names), 400)) or "nothing"
