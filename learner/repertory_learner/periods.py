"""Says when something is due."""

import math
import time


class Timer:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.reset()

    def reset(self) -> None:
        self._due = time.monotonic() + self._seconds

    def rings(self) -> bool:
        if ringing := time.monotonic() >= self._due:
            self.reset()
        return ringing


class Milestones:
    """Every multiple of a number of steps, or none."""

    def __init__(self, every: int | None, steps: int) -> None:
        self._every = every or math.inf
        self._passed = steps // self._every

    def passed(self, steps: int) -> bool:
        before, self._passed = self._passed, steps // self._every
        return self._passed > before
