"""Marks the observations that an episode has already had, which curiosity does not reward."""

import hashlib
from collections.abc import Sequence

import numpy as np

from repertory.experience.rows import FIRST, IDLE, Rows

REVISITED = 64
"""A bit of a row's `flags`."""

_REMEMBERED = 2**16
"""Observations for each stream. An episode that has had more starts afresh."""


class Visits:
    """Follows each stream's episode from block to block."""

    def __init__(self, fields: Sequence[str], streams: int) -> None:
        """`fields` are the columns that make an observation."""
        self._fields = fields
        self._seen = [set[bytes]() for _ in range(streams)]

    def mark(self, rows: Rows) -> None:
        """For [streams, rows]. The first row is the last of the call before, if any."""
        for seen, own in zip(self._seen, rows, strict=True):
            parts = (np.ascontiguousarray(own[name]).reshape(len(own), -1) for name in self._fields)
            raw = np.hstack([part.view(np.uint8) for part in parts])
            flags = own["flags"].tolist()
            for row, observation in enumerate(raw):
                if flags[row] & FIRST or len(seen) == _REMEMBERED:
                    seen.clear()
                digest = hashlib.sha1(observation.data, usedforsecurity=False).digest()
                if row and digest in seen:
                    replaces = flags[row] & IDLE
                    flags[row] |= flags[row - 1] & REVISITED if replaces else REVISITED
                seen.add(digest)
            own["flags"] = flags
