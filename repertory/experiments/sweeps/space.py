"""What `--over` says: for each key, some values or a range."""

import hashlib
import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from repertory.config.files import read_value
from repertory.config.types import as_read
from repertory.errors import InputError
from repertory.system.text import shortened

Point = dict[str, Any]
"""A value for each key."""

_MAX_NAME = 80


@dataclass(frozen=True)
class ValueList:
    values: list[Any]

    def __repr__(self) -> str:
        return f"Choices(values={self.values})"  # A search's sweep.json knows its space by this.

    def at(self, share: float) -> Any:
        """Returns the value at a `share`, from 0 to 1, of the list."""
        return self.values[min(int(share * len(self.values)), len(self.values) - 1)]

    def nudged(self, value: Any, is_up: bool) -> Any:
        place = self.values.index(value) + (1 if is_up else -1)
        return self.values[min(max(place, 0), len(self.values) - 1)]


@dataclass(frozen=True)
class Range:
    low: float
    high: float

    @property
    def values(self) -> list[Any]:
        """The values that stand for the range in a check."""
        return [self.low, self.high]

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    @property
    def is_logarithmic(self) -> bool:
        return self.high >= 10 * self.low > 0

    def at(self, share: float) -> float:
        if self.is_logarithmic:
            return self._fitted(self.low * (self.high / self.low) ** share)
        return self._fitted(self.low + (self.high - self.low) * share)

    def nudged(self, value: float, is_up: bool) -> float:
        """Moves a value by a tenth of the range, and a whole number by at least 1."""
        if self.is_logarithmic:
            share = math.log(value / self.low) / math.log(self.high / self.low)
        else:
            share = (value - self.low) / (self.high - self.low)
        sign = 1 if is_up else -1
        moved = self.at(share + 0.1 * sign)
        return self._fitted(value + sign) if self.is_whole and moved == value else moved

    def _fitted(self, value: float) -> float:
        short = round(value) if self.is_whole else float(f"{value:.6g}")
        return min(max(short, self.low), self.high)


Space = dict[str, ValueList | Range]


def read_space(flags: Iterable[str]) -> Space:
    space: Space = {}
    for flag in flags:
        key, _, text = (part.strip() for part in flag.partition("="))
        origin = f"--over {shortened(key, 200)}"
        if not text.strip(", "):
            raise InputError(
                f"{origin}: write KEY=A,B or KEY=LOW..HIGH, as in algo.gamma=0.9,0.99."
            )
        if key in space:
            raise InputError(f"{origin} is given twice. Put all its values in one.")
        space[key] = _range(text, origin) or _choices(text, origin, key)
    return space


def name_of(point: Mapping[str, Any]) -> str:
    """Names a point's folder, in a way that stays the same when the grid grows."""
    texts = {key: v if isinstance(v, str) else json.dumps(v) for key, v in sorted(point.items())}
    full = ",".join(f"{key}={text}" for key, text in texts.items())
    if re.fullmatch(rf"[a-z0-9_.,=+-]{{0,{_MAX_NAME}}}", full):
        return full
    plain = re.sub(r"[^A-Za-z0-9_.,=+-]+", "-", full)[:_MAX_NAME].rstrip("-")
    return f"{plain}-{hashlib.sha256(repr(full).encode()).hexdigest()[:6]}"


def _range(text: str, origin: str) -> Range | None:
    ends = [as_read(end) for end in text.split("..")]
    if len(ends) != 2 or not all(isinstance(end, int | float) for end in ends):
        return None
    if not -math.inf < ends[0] < ends[1] < math.inf:
        raise InputError(f"{origin}: a range needs two finite numbers, the lower one first.")
    return Range(*ends)


def _choices(text: str, origin: str, key: str) -> ValueList:
    given = read_value(f"[{text}]", origin, key)
    # YAML takes 1e-3 for text, though it is the same value as 0.001.
    numbers = [as_read(value) for value in given]
    values = [
        n if isinstance(n, float) and math.isfinite(n) else v
        for n, v in zip(numbers, given, strict=True)
    ]
    return ValueList(list({json.dumps(value, default=str): value for value in values}.values()))
