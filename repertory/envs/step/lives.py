"""`env.episodic_life`: a lost life ends the return that is learned from, but not the episode."""

from typing import Any

import numpy as np

from repertory.errors import BadValue
from repertory.experience.rows import LIFE_LOST, Array


class Lives:
    def __init__(self, count: int) -> None:
        # A reset needs no care: no game starts with fewer lives than the last one ended with.
        self._left = np.zeros(count, np.int64)

    def mark(self, flags: Array, info: Any, copies: int | slice = slice(None)) -> None:
        """Adds LIFE_LOST to the flags of those of these copies whose step has cost a life."""
        if not isinstance(info, dict) or "lives" not in info:
            raise BadValue("env.episodic_life needs `lives` in the info of every step.")
        flags[copies] |= np.uint8(LIFE_LOST) * (info["lives"] < self._left[copies])
        self._left[copies] = info["lives"]
