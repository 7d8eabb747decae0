"""Tries whether two copies in one process disturb each other, as two of libsumo's do.

A copy plays the same actions from the same seed, alone and beside another. That happens in a
process of its own, since such copies may also hang or crash.
"""

import os
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing

import numpy as np

from repertory.config.schema import EnvConfig
from repertory.envs.check.probe import random_actions
from repertory.envs.make.factory import EnvFactory
from repertory.envs.step.copies import Copies, make_copies
from repertory.envs.step.generators import generators, seed_all
from repertory.envs.step.worker_process import kill_group, read_setup, start_module
from repertory.experience.rows import Array
from repertory.spaces.game import DRAW
from repertory.system.watchdog import Heartbeat, watching

_LEAST_STEPS, _MOST_STEPS, _SECONDS = 4, 48, 0.2
_LEAST_PATIENCE_SECONDS = 5.0
_ALONE, _PAIRED = b"alone", b"paired"
_FAULTS = "faults"

Trace = dict[str, list[bytes]]
"""Each column of the rows that a copy has produced."""


def copies_interfere(config: EnvConfig, heartbeat: Heartbeat) -> bool:
    """Runs the trial, which notes its stage in a file. Ending in any way while paired is a yes."""
    env = config.model_dump_json()
    with tempfile.TemporaryFile() as stage:
        with start_module(__name__, stage.fileno(), subprocess.DEVNULL, env=env) as process:
            try:
                while process.poll() is None:  # It has a watchdog of its own.
                    heartbeat.beats += 1
                    time.sleep(0.01)
            finally:
                kill_group(process.pid)
        return os.pread(stage.fileno(), len(_PAIRED), 0) == _PAIRED


def main() -> None:
    setup = read_setup()
    config, stage = EnvConfig.model_validate_json(setup["env"]), setup["descriptor"]
    try:
        if _Trial(config, stage).finds_interference():
            os.pwrite(stage, _PAIRED, 0)
    finally:
        os._exit(0)  # A thread that a copy has left behind would keep the check waiting.


class _Trial:
    def __init__(self, config: EnvConfig, stage: int) -> None:
        self._config, self._stage, self._heartbeat = config, stage, Heartbeat()
        self._actions: list[Array] = []
        self._patience = config.timeout
        with watching(self._heartbeat, config.timeout):
            EnvFactory(config)
        self._generators = generators()

    def finds_interference(self) -> bool:
        """Looks for a column that changes beside another copy, and never while it is alone."""
        started = time.monotonic()
        alone = self._play(is_paired=False)
        patience = max(_LEAST_PATIENCE_SECONDS, 10 * (time.monotonic() - started))
        self._patience = min(self._patience, patience)
        suspects = set(alone)
        for is_paired in (True, False, False, True):
            trace = self._play(is_paired)
            changed = {name for name in alone if trace.get(name) != alone[name]}
            suspects = suspects & changed if is_paired else suspects - changed
            if not suspects:
                return False
        return True

    def _play(self, is_paired: bool) -> Trace:
        if is_paired:
            os.pwrite(self._stage, _PAIRED, 0)
        with watching(self._heartbeat, self._patience), ExitStack() as cleanup:
            factory = EnvFactory(self._config)
            self._seed(0)
            own = cleanup.enter_context(closing(make_copies(factory, 0, 1, self._heartbeat)))
            self._generators = generators()
            other = None
            if is_paired:
                other = cleanup.enter_context(closing(make_copies(factory, 1, 1, self._heartbeat)))
            trace = self._trace(own, other)
        os.pwrite(self._stage, _ALONE, 0)
        return trace

    def _trace(self, own: Copies, other: Copies | None) -> Trace:
        """Plays both copies. The first call chooses the actions, as many as there is time for."""
        is_first, rng = not self._actions, np.random.default_rng(0)
        trace: Trace = {}
        self._seed(0)
        own.reset([0])
        if other:
            other.reset([1])
        deadline = time.monotonic() + _SECONDS
        for step in range(_MOST_STEPS if is_first else len(self._actions)):
            if is_first:
                if step >= _LEAST_STEPS and time.monotonic() > deadline:
                    break
                self._actions.append(random_actions(own, rng))
            self._seed(1 + step)
            own.step(self._actions[step].copy())
            columns = {**own.observations, "reward": own.reward, "flags": own.flags}
            columns[_FAULTS] = np.array(len(own.faults.drain()))
            for name in columns.keys() - {DRAW}:
                trace.setdefault(name, []).append(columns[name].tobytes())
            if other:
                other.step(random_actions(other, rng))
        return trace

    def _seed(self, seed: int) -> None:
        """Seeds all generators, since randomness from one that copies share is no disturbance."""
        seed_all(self._generators, lambda: seed)


if __name__ == "__main__":
    main()
