"""The processes of one check. They have a time limit, and none outlives it."""

import os
import signal
import subprocess
import time
from contextlib import ExitStack, suppress

_LAST_LINES = 60
_GRACE_SECONDS = 5


class Failed(Exception):
    """With the reason, in a few words."""


class Skipped(Exception):
    """Likewise."""


class Job(ExitStack):
    def __init__(self, folder, seconds):
        super().__init__()
        self.folder = folder
        self._seconds, self._deadline = seconds, time.monotonic() + seconds

    def start(self, name, command, **variables):
        """What it prints goes to NAME.log."""
        with (self.folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | variables,
                process_group=0,
            )
        self.callback(_end, process)
        return process

    def wait(self, process, is_enough=lambda: False):
        """For its end, which must be a good one, unless it has done enough before."""
        while process.poll() is None:
            if is_enough():
                return
            if time.monotonic() > self._deadline:
                raise Failed(f"It had not ended after {self._seconds:.0f} seconds")
            time.sleep(0.25)
        if process.returncode:
            raise Failed(f"It exited with {process.returncode}")

    def run(self, name, command, **variables):
        """Returns what it has printed."""
        self.wait(self.start(name, command, **variables))
        return (self.folder / f"{name}.log").read_text()

    def last_lines(self):
        """Of every log, also those of a run's services."""
        parts = []
        for log in sorted(self.folder.rglob("*.log")):
            lines = log.read_text(errors="replace").splitlines()
            # A run's logs repeat themselves, but pytest's has each failure once.
            kept = lines if log.stem == "pytest" else lines[-_LAST_LINES:]
            parts += [f"--- {log.relative_to(self.folder)}", *kept]
        return "\n".join(parts)


def _end(process):
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_GRACE_SECONDS)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
