"""Takes masks, corrections and numbers to report from what an environment returns as `info`."""

import copy as copying
import zlib
from typing import Any, cast

import numpy as np

from repertory.config.measures import INFO, NOT_FINITE, SUCCESS_KEY
from repertory.envs.outputs.actions_taken import ActionsTaken
from repertory.envs.outputs.episodes import EpisodeFigures, Figures, add_step
from repertory.envs.outputs.masks import checked_mask, mask_of_copy
from repertory.errors import Refusal
from repertory.experience.reports import MAX_MAGNITUDE
from repertory.experience.rows import Array
from repertory.spaces.agent import MASK, Observations, Spaces
from repertory.system.tensors import is_tensor, to_host
from repertory.system.text import encodable

MAX_TOTALS = 64
"""Each becomes a metric's label, and an environment may invent keys without end."""

MAX_NAME = 80

FINAL_INFO = f"final_{INFO}"

_ALWAYS_KEPT = (SUCCESS_KEY, FINAL_INFO + SUCCESS_KEY)
_MAX_DEPTH = 3
_NO_NUMBERS = (MASK, "final_obs", "final_observation", "terminal_observation")
"""These keys are never counted, even if they have only one element."""
_NUMBERS = (float, int, np.floating, np.integer, np.bool_)


Totals = dict[str, list[float]]
"""The sum and count of each number, by its name."""


class Infos:
    def __init__(self, spaces: Spaces, observations: Observations, count: int) -> None:
        """A mask is added to `observations` once `info` has had one."""
        self._observations = observations
        self._spaces, self._count = spaces, count
        self._size = 0 if spaces.mask else spaces.mask_size
        self._totals: Totals = {}
        self._final_totals: Totals = {}
        """These are kept apart, so that the other steps' numbers cannot crowd them out."""
        self.episodes = EpisodeFigures(count)
        """Whoever steps the copies tells it where an episode ends or is given up."""
        self.actions_taken = ActionsTaken(spaces)
        self.has_masks = self.refuses_new_masks = False
        self.finals: dict[int, Totals] | None = None
        """By copy, the numbers at its episode's end. They are gathered only if this is a dict."""

    def branch(self) -> "Infos":
        """Returns one for a copy that comes and goes by itself. Its totals are drained here."""
        other = copying.copy(self)
        other.episodes = self.episodes.branch()
        return other

    def expect_masks(self) -> None:
        if not self.has_masks:
            self.has_masks = True
            self._observations[MASK] = np.ones((self._count, self._size), np.bool_)

    def take_mask(self, copy: int, info: Any) -> None:
        """Stores one copy's action mask. Where `info` has none, every action is legal."""
        if self._size and isinstance(info, dict) and info.get(MASK) is not None:
            mask = checked_mask(info[MASK], self._spaces)
            if self.has_masks or not self.refuses_new_masks:
                self.expect_masks()
                self._observations[MASK][copy] = mask
            elif not mask.all():
                raise Refusal(
                    f"`info` has an {MASK} that rules out an action, but had none when the run was "
                    "checked, so the policy takes no mask. Return one from `reset` too, even if "
                    "it allows all, and start a new run."
                )
        elif self.has_masks:
            self._observations[MASK][copy] = True

    def take_masks(self, info: dict[str, Any], copies: Array) -> None:
        """Stores the action masks in a vector environment's `info`, for the copies that are set."""
        if self.has_masks or (self._size and MASK in info):
            given = info.get(f"_{MASK}", np.full(self._count, MASK in info))
            for copy in np.flatnonzero(copies).tolist():
                mask = mask_of_copy(info[MASK], copy) if given[copy] else None
                self.take_mask(copy, {MASK: mask})

    def count(
        self, info: Any, is_final: bool, copy: int = 0, agent: int = 0, prefix: str = ""
    ) -> None:
        if not isinstance(info, dict):
            return
        tally = self.episodes.tally(copy, agent)
        for key, given in info.items():
            value = given if isinstance(given, _NUMBERS) else _unboxed(key, given)
            if isinstance(value, _NUMBERS):
                name = f"{prefix}{key}"
                if (number := add_total(self._totals, INFO + name, value, 1)) is not None:
                    add_step(tally, name, number)
                else:
                    add_step(tally, NOT_FINITE + name, 1)
                if is_final:
                    self._count_final(name, value, copy)
            elif isinstance(value, dict) and prefix.count("/") + 1 < _MAX_DEPTH:
                self.count(value, is_final, copy, agent, f"{prefix}{key}/")

    def count_batch(
        self, info: dict[str, Any], stepped: Array, ended: Array, prefix: str = ""
    ) -> None:
        """Counts a vector environment's numbers. `_key` says which copies have reported `key`."""
        for key, value in info.items():
            if str(key).startswith("_") or key in ("final_obs", "final_info"):
                continue
            if isinstance(value, dict) and prefix.count("/") + 1 < _MAX_DEPTH:
                self.count_batch(value, stepped, ended, f"{prefix}{key}/")
            elif (column := _column(key, value, self._count)) is not None:
                given = stepped & info.get(f"_{key}", True)
                if values := column[given].tolist():
                    add_total(self._totals, f"{INFO}{prefix}{key}", sum(values), len(values))
                    self.episodes.add_column(f"{prefix}{key}", column, given)
                for copy in np.flatnonzero(given & ended).tolist():
                    self._count_final(f"{prefix}{key}", column[copy], copy)

    def merge(self, totals: Totals, final: Totals, copy: int) -> None:
        """Adds the totals that a worker has drained, and those at its episode's end."""
        for name, (total, count) in totals.items():
            own = self._final_totals if name.startswith(FINAL_INFO) else self._totals
            add_total(own, name, total, count)
        if final and self.finals is not None:
            add_totals(self.finals.setdefault(copy, {}), final)

    def drain(self) -> Totals:
        """Returns the totals since the last call."""
        totals = self._totals | self._final_totals
        self._totals.clear()
        self._final_totals.clear()
        return {_plain(name): total for name, total in totals.items()}

    def drain_episodes(self) -> Totals:
        """Returns the totals of the measures over whole episodes, since the last call."""
        return {_plain(name): total for name, total in self.episodes.drain().items()}

    def figures(self, copy: int) -> Figures:
        """Returns the measures of a copy's episode up to now, by the names that a result has."""
        parts = ((name.partition("/"), value) for name, value in self.episodes.so_far(copy).items())
        return {f"{group}/{_plain(key)}": value for (group, _, key), value in parts}

    def _count_final(self, name: str, value: Any, copy: int) -> None:
        add_total(self._final_totals, FINAL_INFO + name, value, 1)
        if self.finals is not None:
            add_total(self.finals.setdefault(copy, {}), _plain(name), value, 1)


def add_total(totals: Totals, name: str, given: Any, count: float) -> float | None:
    """Returns the number, or None if it is NaN or too large to count."""
    try:
        value = float(given)
    except OverflowError:
        return None
    if not abs(value) <= MAX_MAGNITUDE:
        return None
    if total := totals.get(name):
        total[0] += value
        total[1] += count
    elif len(totals) < MAX_TOTALS or name in _ALWAYS_KEPT:
        totals[name] = [value, count]
    return value


def add_totals(totals: Totals, more: Totals) -> None:
    for name, (total, count) in more.items():
        add_total(totals, name, total, count)


def batched(info: Any) -> dict[str, Any]:
    """Returns a vector environment's `info` as one dict of columns, even from a list of dicts."""
    if not isinstance(info, list | tuple):
        return info if isinstance(info, dict) else {}
    columns: dict[str, Any] = {}
    info = [part or {} for part in info]
    for key in {key: None for part in info for key in part}:
        values = [_unboxed(key, part.get(key, 0)) for part in info]
        if all(isinstance(part.get(key, {}), dict) for part in info):
            columns[key] = batched(values)
        elif all(isinstance(value, _NUMBERS) for value in values):
            columns[key] = np.array(values)
        else:
            columns[key] = values
        columns[f"_{key}"] = np.array([key in part for part in info])
    return columns


def _unboxed(key: Any, value: Any) -> Any:
    """Returns the number in an array or a tensor that holds only one, and else the value."""
    if key in _NO_NUMBERS:
        return value
    if is_tensor(value) and value.numel() == 1:
        return to_host(value).item()
    if isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind in "biuf":
        return value.item()
    return value


def _column(key: Any, value: Any, count: int) -> Array | None:
    """Returns the value as one number for each copy, or None if it is something else."""
    is_numbers = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    if is_numbers and key not in _NO_NUMBERS and value.shape[:1] == (count,) == (value.size,):
        return cast(Array, value.reshape(count))
    return None


def _plain(name: str) -> str:
    """Returns a name fit for a label. A long one is cut and gets a checksum, to stay unique."""
    name = encodable(name)
    if len(name) <= MAX_NAME:
        return name
    return f"{name[: MAX_NAME - 9]}~{zlib.crc32(name.encode()):08x}"
