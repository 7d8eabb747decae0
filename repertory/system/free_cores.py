"""How many of this process's cores the simulators leave free.

It counts the threads that run or wait to run. Unlike the cores' idle time, that number does not
fall when this process takes a core from them.
"""

import math
import os
import random
import statistics
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from repertory.system.machine import usable_cores

_LEAST_LOOKS, _KEPT_LOOKS = 3, 8
_PAUSE_SECONDS = 0.1
_PAUSE_FOR_LOOK = 50
"""A pause lasts at least so many times as long as a look has computed."""


class Load(NamedTuple):
    """The threads of other processes that want a core at one moment."""

    own: int
    """Those that may belong to the run."""
    foreign: int


class FreeCores:
    def __init__(self, ancestor: int | None) -> None:
        """The run's processes descend from `ancestor`. With None, any process may be one."""
        self._ancestor = ancestor
        self._cores = usable_cores()
        self._loads: deque[Load] = deque(maxlen=_KEPT_LOOKS)
        self._pause = _PAUSE_SECONDS
        self._next_look: threading.Timer | None = None
        self._random = random.Random()

    def count(self) -> int:
        """Returns at once. It looks only while it is being asked, and says 0 until it knows."""
        if not (self._next_look and self._next_look.is_alive()):
            # At a random moment, since the caller's own rhythm wakes the other services.
            self._next_look = threading.Timer(self._random.uniform(0, 2 * self._pause), self._look)
            self._next_look.daemon = True
            self._next_look.start()
        return left_free(self._cores, list(self._loads))

    def _look(self) -> None:
        started = time.thread_time()
        self._loads.append(load_now(self._ancestor))
        if len(self._loads) >= _LEAST_LOOKS:
            self._pause = max(_PAUSE_SECONDS, _PAUSE_FOR_LOOK * (time.thread_time() - started))


def left_free(cores: int, loads: Sequence[Load]) -> int:
    """The cores that were free in three of four looks.

    Foreign threads count only if the run's own mostly compute. Those that sleep lose next to
    nothing on a busy machine.
    """
    if len(loads) < _LEAST_LOOKS:
        return 0
    computes = statistics.median_low(load.own for load in loads) > 0
    wanted = sorted(load.own + computes * load.foreign for load in loads)
    return max(cores - wanted[math.ceil(0.75 * len(wanted)) - 1], 0)


def load_now(ancestor: int | None, processes: Path = Path("/proc")) -> Load:
    """Counts only the threads on cores that this process may use."""
    our_cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
    parents: dict[int, int] = {}
    runnable: list[int] = []
    for pid, fields in _threads(processes):
        state, parent, core = fields[0], int(fields[1]), int(fields[36])
        parents[pid] = parent
        if state == b"R" and pid != os.getpid() and core in our_cores:
            runnable.append(pid)
    own = sum(ancestor is None or _descends(pid, ancestor, parents) for pid in runnable)
    return Load(own, len(runnable) - own)


def _threads(processes: Path) -> Iterator[tuple[int, list[bytes]]]:
    """Yields each thread's process, and the fields that follow its name in `stat`."""
    for process in processes.glob("[0-9]*"):
        try:
            for thread in (process / "task").iterdir():
                stat = (thread / "stat").read_bytes()
                yield int(process.name), stat.rpartition(b")")[2].split()
        except OSError:  # It has ended, or is hidden from us.
            continue


def _descends(pid: int, ancestor: int, parents: Mapping[int, int]) -> bool:
    seen = set()  # An id may have been given out again between two reads.
    while pid in parents and pid not in seen:
        seen.add(pid)
        pid = parents[pid]
        if pid == ancestor:
            return True
    return False
