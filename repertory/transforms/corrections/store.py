"""The corrections that a learner has met in its fetches, to draw them more often than the rest."""

from collections import OrderedDict

import numpy as np

from repertory.experience.rows import Rows

_MOST_WINDOWS = 20_000
_MOST_BYTES = 256 * 2**20


class Store:
    """It needs no checkpoint: a resumed learner meets them again, since the buffer has them."""

    def __init__(self) -> None:
        self._windows: OrderedDict[bytes, None] = OrderedDict()
        """As keys, since a window that is fetched twice is to count once."""

    def __len__(self) -> int:
        return len(self._windows)

    def add(self, windows: Rows) -> None:
        for window in windows:
            self._windows[window.tobytes()] = None
        room = min(_MOST_WINDOWS, _MOST_BYTES // windows[0].nbytes)
        while len(self._windows) > room:
            self._windows.popitem(last=False)

    def draw(self, count: int, dtype: np.dtype[np.void], rng: np.random.Generator) -> Rows:
        """So many different ones, [count, rows]."""
        stored = list(self._windows)
        chosen = rng.choice(len(stored), count, replace=False).tolist()
        return np.frombuffer(b"".join(stored[index] for index in chosen), dtype).reshape(count, -1)
