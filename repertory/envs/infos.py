"""Takes action masks, and numbers to report, from what an environment returns as `info`."""

import zlib
from typing import Any

import numpy as np

from repertory.envs.masks import checked_mask, mask_of_copy
from repertory.experience.reports import MAX_MAGNITUDE
from repertory.experience.rows import Array
from repertory.spaces.agent import MASK, Observations, Spaces
from repertory.system.text import encodable

MAX_TOTALS = 64
"""Each becomes a metric's label, and an environment may invent keys without end."""

MAX_NAME = 80

_MAX_DEPTH = 3
_NUMBERS = (float, int, np.floating, np.integer, np.bool_)


class Infos:
    def __init__(self, spaces: Spaces, observations: Observations, count: int) -> None:
        """A mask is added to `observations` once `info` has had one."""
        self._observations = observations
        self._spaces, self._count = spaces, count
        self._size = 0 if spaces.mask else spaces.mask_size
        self._totals: dict[str, list[float]] = {}
        self.has_masks = False

    def expect_masks(self) -> None:
        if not self.has_masks:
            self.has_masks = True
            self._observations[MASK] = np.ones((self._count, self._size), np.bool_)

    def take_mask(self, copy: int, info: Any) -> None:
        """Where `info` has none, every choice is legal."""
        if self._size and isinstance(info, dict) and info.get(MASK) is not None:
            self.expect_masks()
            self._observations[MASK][copy] = checked_mask(info[MASK], self._spaces)
        elif self.has_masks:
            self._observations[MASK][copy] = True

    def take_masks(self, info: dict[str, Any], copies: Array) -> None:
        """From a vector environment, for the copies that are set."""
        if self.has_masks or (self._size and MASK in info):
            given = info.get(f"_{MASK}", np.full(self._count, MASK in info))
            for copy in np.flatnonzero(copies).tolist():
                self.take_mask(
                    copy, {MASK: mask_of_copy(info[MASK], copy)} if given[copy] else None
                )

    def count(self, info: Any, is_final: bool, prefix: str = "info/") -> None:
        for key, value in info.items() if isinstance(info, dict) else ():
            if isinstance(value, _NUMBERS):
                self._add(f"{prefix}{key}", value, 1)
                if is_final:
                    self._add(f"final_{prefix}{key}", value, 1)
            elif isinstance(value, dict) and prefix.count("/") < _MAX_DEPTH:
                self.count(value, is_final, f"{prefix}{key}/")

    def count_batch(
        self, info: dict[str, Any], stepped: Array, ended: Array, prefix: str = "info/"
    ) -> None:
        """From a vector environment, where `_key` says which copies have reported `key`."""
        for key, value in info.items():
            if str(key).startswith("_") or key in ("final_obs", "final_info"):
                continue
            if isinstance(value, dict) and prefix.count("/") < _MAX_DEPTH:
                self.count_batch(value, stepped, ended, f"{prefix}{key}/")
            elif _is_column(value, self._count):
                given = stepped & info.get(f"_{key}", True)
                for name, chosen in ((prefix, given), (f"final_{prefix}", given & ended)):
                    if values := value[chosen].tolist():
                        self._add(f"{name}{key}", sum(values), len(values))

    def merge(self, totals: dict[str, list[float]]) -> None:
        """What another process has drained."""
        for name, (total, count) in totals.items():
            self._add(name, total, int(count))

    def drain(self) -> dict[str, list[float]]:
        """The sum and count of each number since the last call."""
        totals, self._totals = self._totals, {}
        return {_plain(name): total for name, total in totals.items()}

    def _add(self, name: str, given: Any, count: int) -> None:
        try:
            value = float(given)
        except OverflowError:
            return
        if abs(value) <= MAX_MAGNITUDE:
            if total := self._totals.get(name):
                total[0] += value
                total[1] += count
            elif len(self._totals) < MAX_TOTALS:
                self._totals[name] = [value, count]


def batched(info: Any) -> dict[str, Any]:
    """A vector environment's `info` as one dict of columns, even if it is a list of dicts."""
    if not isinstance(info, list | tuple):
        return info if isinstance(info, dict) else {}
    columns: dict[str, Any] = {}
    info = [part or {} for part in info]
    for key in {key: None for part in info for key in part}:
        values = [part.get(key, 0) for part in info]
        if all(isinstance(part.get(key, {}), dict) for part in info):
            columns[key] = batched(values)
        elif all(isinstance(value, _NUMBERS) for value in values):
            columns[key] = np.array(values)
        else:
            columns[key] = values
        columns[f"_{key}"] = np.array([key in part for part in info])
    return columns


def _is_column(value: Any, count: int) -> bool:
    return isinstance(value, np.ndarray) and value.shape == (count,) and value.dtype.kind in "biuf"


def _plain(name: str) -> str:
    """A name that is cut ends in a checksum, or those that start alike would become one."""
    name = encodable(name)
    if len(name) <= MAX_NAME:
        return name
    return f"{name[: MAX_NAME - 9]}~{zlib.crc32(name.encode()):08x}"
