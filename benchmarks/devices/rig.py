"""A run, a relay that is slow and stalls, and the arm in a process of its own."""

import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.common import BIN, json_lines, running, train_command
from benchmarks.devices.arm import SPACES, Arm
from benchmarks.proxy import Proxy
from repertory.transport.rpc import free_address

ROUND_TRIP = 0.08
STALL_SECONDS = 10
LEAD_SECONDS = 15
"""From a session's first step to its first stall."""
_CYCLE_SECONDS = 60


class Rig:
    def __init__(self, folder, is_apart=False):
        """If it `is_apart`, the arm has a core that the run does not use, as a real one would."""
        *others, last = psutil.Process().cpu_affinity()
        is_apart = is_apart and others
        self._on_runs_cores = ["taskset", "-c", ",".join(map(str, others))] if is_apart else []
        self._on_arms_core = ["taskset", "-c", str(last)] if is_apart else []
        self.out = folder / "run"
        self._folder, self._address = folder, free_address()
        self._relay = Proxy(self._address, ROUND_TRIP)
        self._ledgers = []

    def train(self, seed, settings):
        """A context, in which a new run waits for the arm. It gives the run's process."""
        command = train_command(None, self.out, seed, {"env.spaces": SPACES, **settings})
        return running(*self._on_runs_cores, *command, "--listen", self._address)

    def resume(self):
        command = [BIN / "repertory", "resume", self.out]
        return running(*self._on_runs_cores, *command, "--listen", self._address)

    @contextmanager
    def session(self, seconds, seed, environment=Arm):
        """Drives an `environment` for `seconds`, or until the run is over. Gives its process.

        The context begins at the first step, and its end waits for the last.
        """
        ledger = self._folder / f"ledger-{len(self._ledgers)}"
        self._ledgers.append(ledger)
        name = f"{environment.__module__}:{environment.__name__}"
        arguments = [name, self._relay.address, self._folder / "spool", ledger, seconds, seed]
        command = [*self._on_arms_core, sys.executable, "-m", Arm.__module__, *map(str, arguments)]
        with psutil.Popen(command, cwd=Path(__file__).parents[2]) as arm:
            while not ledger.exists() and arm.poll() is None:
                time.sleep(0.1)
            with _stalling(self._relay):
                yield arm
                arm.wait()

    def calls(self):
        """The lines of all sessions' ledgers."""
        return [line for ledger in self._ledgers for line in json_lines(ledger)]


@contextmanager
def _stalling(relay):
    """Stalls the relay for 10 s of each minute."""
    stop = threading.Event()

    def stall():
        pause = LEAD_SECONDS
        while not stop.wait(pause):
            relay.cut()
            stop.wait(STALL_SECONDS)
            relay.heal()
            pause = _CYCLE_SECONDS - STALL_SECONDS

    (thread := threading.Thread(target=stall)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
