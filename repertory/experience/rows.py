"""Rows of experience as NumPy records. proto/repertory/v1/experience.proto defines the format."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Rows: TypeAlias = NDArray[np.void]

# The bits of a row's `flags`. They are plain ints because they are used once per step.
STEP = 1
FIRST = 2
TERMINATED = 4
TRUNCATED = 8
CUT = 16
LIFE_LOST = 32
MARKED = 64  # By a transform's `on_rows`.
CORRECTED = 128  # Only in finished segments of a single agent, where no row is IDLE any more.
FINAL = TERMINATED | TRUNCATED
# Never stored: the copy did not move, so this row replaces the one before it.
IDLE = 128

FLOAT32_MAX = np.finfo(np.float32).max
UNKNOWN = -(2.0**-120)
"""In a column `info/KEY`, the step reported NaN or infinity, which rows cannot hold. It adds 0."""

DTYPES = frozenset(
    ["bool", "float16", "float32", "float64"]
    + [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
)


@dataclass(frozen=True)
class Field:
    """One column of a row."""

    name: str
    dtype: str
    shape: tuple[int, ...] = ()


@dataclass(frozen=True)
class Window:
    """The consecutive rows of one stream that make a sample. Only `length` are trained on."""

    length: int
    history: int = 0
    lookahead: int = 1
    stride: int = 1

    @property
    def overlap(self) -> int:
        """The rows around those that are trained on: history and lookahead."""
        return self.history + self.lookahead

    @property
    def rows(self) -> int:
        """All rows of the window, overlap included."""
        return self.length + self.overlap


def is_step(flags: Array) -> NDArray[np.bool_]:
    """Returns which rows are steps, and not an episode's last observation or padding."""
    return (flags & STEP).astype(np.bool_)
