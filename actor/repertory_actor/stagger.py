"""`collect.stagger`: spreads the copies over the phases of an episode.

Copies whose episodes are equally long would stay in step for good. Each on-policy batch would then
show one phase alone, and the networks would forget the others.
"""

from collections.abc import Sequence

import numpy as np

from repertory.config.schema import CollectConfig
from repertory.experience.rows import FINAL, FIRST, IDLE, Array


class Stagger:
    """Measures each copy's first episode, and gives up its second after a share of that length."""

    def __init__(self, streams: Sequence[int], collect: CollectConfig) -> None:
        self._shares = (np.array(streams) + 1) / collect.streams
        self._block_length = collect.block_length
        self._ages = np.zeros(len(streams), np.int64)
        self._due_at = np.full(len(streams), np.inf)
        self._is_open = np.ones(len(streams), np.bool_)

    @property
    def is_done(self) -> bool:
        return not self._is_open.any()

    def due(self, flags: Array) -> list[int]:
        """Takes the flags of each new row, and returns the copies to start anew."""
        moved = self._is_open & (flags & IDLE == 0)
        self._ages[moved] += 1
        self._ages[moved & (flags & FIRST != 0)] = 0
        ended = moved & (flags & FINAL != 0)
        is_due = moved & ~ended & (self._ages >= self._due_at)
        # A rollout that is as long as an episode has all of its phases.
        measured = ended & np.isinf(self._due_at) & (self._ages > self._block_length)
        self._due_at[measured] = (self._shares * self._ages)[measured]
        self._is_open &= measured | ~(ended | is_due)
        copies: list[int] = np.flatnonzero(is_due).tolist()
        return copies
