"""How fast a copy steps, by which the replay service weights its rows."""

import secrets
from collections import deque
from time import monotonic

from repertory.v1.experience_pb2 import CopyRate

_REMEMBERED_SEGMENTS = 32
_LEAST_SECONDS = 1e-6


class StepRate:
    """The recent rate of a copy, or of each of several that step together, waiting included."""

    def __init__(self, copies: int) -> None:
        self._id = secrets.randbits(64)
        self._copies = copies
        self._began = monotonic()
        self._segments: deque[tuple[float, int]] = deque(maxlen=_REMEMBERED_SEGMENTS)
        """The seconds and the steps of each."""

    def start(self) -> None:
        self._began = monotonic()

    def after(self, steps: int) -> CopyRate:
        """Notes that segments with this many steps have just ended, and returns the rate."""
        now = monotonic()
        self._segments.append((max(now - self._began, _LEAST_SECONDS), steps))
        self._began = now
        # The slowest is left out, so that one stall does not pass for a slow copy.
        by_pace = sorted(self._segments, key=lambda segment: segment[0] / max(segment[1], 1))
        usual = by_pace[:-1] or by_pace
        usual_steps = max(sum(count for _, count in usual), 1)
        rate = usual_steps / self._copies / sum(seconds for seconds, _ in usual)
        return CopyRate(id=self._id, segments=self._copies, steps_per_second=rate)
