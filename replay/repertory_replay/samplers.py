"""How a table chooses the windows of a fetch."""

import math

import numpy as np

from repertory.layout import Layout
from repertory.rows import is_step
from repertory_replay.store import TableStore

_MAX_ATTEMPTS = 50


class Fifo:
    """Whole blocks, in order."""

    def __init__(self, layout: Layout, store: TableStore) -> None:
        self._layout = layout
        self._store = store

    def draw(self, positions: range) -> bytes | None:
        blocks = np.arange(positions.start, positions.stop)
        return self._store.gather(blocks, 0, self._layout.block_bytes).tobytes()


class Uniform:
    """Every window that holds a step, with equal probability.

    It draws from all windows and rejects those without a step, so it needs no index of the rows:
    nothing to keep in memory, and nothing to rebuild after a restart.
    """

    def __init__(self, layout: Layout, store: TableStore, rng: np.random.Generator) -> None:
        self._layout = layout
        self._store = store
        self._rng = rng
        self._hit_rate = 1.0
        window = layout.window
        starts = np.arange(0, layout.spec.block_length - window.length + 1, window.stride)
        segments = np.arange(layout.spec.block_streams) * layout.segment_rows
        self._offsets = (segments[:, None] + starts).ravel() * layout.dtype.itemsize
        self._trained = slice(window.history, window.history + window.length)
        self._window_bytes = window.rows * layout.dtype.itemsize

    def draw(self, positions: range) -> bytes | None:
        """None if these blocks hold next to no steps."""
        parts = []
        missing = self._layout.spec.fetch_windows
        for _ in range(_MAX_ATTEMPTS):
            # A few more than should be needed, so that one call to Redis is nearly always enough.
            spare = 4 * math.sqrt(missing * (1 - self._hit_rate))
            count = math.ceil((missing + spare) / self._hit_rate)
            data = self._store.gather(
                self._rng.integers(positions.start, positions.stop, count),
                self._rng.choice(self._offsets, count),
                self._window_bytes,
            )
            hits = is_step(data.view(self._layout.dtype)["flags"][:, self._trained]).any(axis=1)
            self._hit_rate = max(0.8 * self._hit_rate + 0.2 * float(hits.mean()), 0.25)
            chosen = np.flatnonzero(hits)[:missing]
            parts.append(data[:missing] if hits.all() else data[chosen])
            missing -= len(chosen)
            if not missing:
                return b"".join(part.data for part in parts if part.size)
        return None
