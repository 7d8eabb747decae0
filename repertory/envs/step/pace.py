"""How long an environment takes, and whether its copies would be better off in worker processes."""

import resource
import time
from dataclasses import dataclass

# A worker costs about 0.1 ms a step. It wins back all waiting, but computing only with free cores.
_LONG_WAIT_SECONDS = 0.0005
_LONG_COMPUTE_SECONDS = 0.002

_THIS_THREAD = getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)


@dataclass
class Pace:
    """Times each `with` block. Time for which a busy machine only held it up is left out."""

    steps: float = 0
    computing: float = 0.0
    waiting: float = 0.0

    def __enter__(self) -> None:
        self._started = time.perf_counter(), time.thread_time(), _times_asleep()

    def __exit__(self, *_: object) -> None:
        wall, cpu, sleeps = self._started
        computed = time.thread_time() - cpu
        self.computing += computed
        if _times_asleep() > sleeps:
            self.waiting += max(time.perf_counter() - wall - computed, 0)

    def add(self, more: "Pace") -> None:
        self.steps += more.steps
        self.computing += more.computing
        self.waiting += more.waiting

    @property
    def seconds(self) -> float:
        return self.computing + self.waiting

    def is_slow(self, margin: float = 1.0) -> bool:
        steps = margin * max(self.steps, 1)
        waits = self.waiting > steps * _LONG_WAIT_SECONDS
        return waits or self.computing > steps * _LONG_COMPUTE_SECONDS


def _times_asleep() -> int:
    return resource.getrusage(_THIS_THREAD).ru_nvcsw
