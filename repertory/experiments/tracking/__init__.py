"""Experiment trackers. Each follows the run's folder from a process of its own.

So neither its failure nor its delays can touch the training.
"""

import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from repertory.runs.folder import RunFolder

_LAST_SECONDS = 60.0


@contextmanager
def tracking(
    names: Iterable[str], folder: RunFolder, warn: Callable[[str], None]
) -> Iterator[None]:
    """Starts a process for each tracker, which sends what is left once its input closes."""
    followers = {
        name: subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__name__}.follower", name, folder.path.resolve()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for name in set(names)
    }

    def pass_on(lines: Iterable[str]) -> None:
        for line in lines:
            warn(line.rstrip())

    for follower in followers.values():
        threading.Thread(target=pass_on, args=[follower.stdout], daemon=True).start()
    try:
        yield
    finally:
        deadline = time.monotonic() + _LAST_SECONDS
        for follower in followers.values():
            assert follower.stdin is not None
            follower.stdin.close()
        for name, follower in followers.items():
            try:
                follower.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                follower.kill()
                warn(f"{name} does not answer, and lacks the end of the run.")
