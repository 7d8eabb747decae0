"""`copy_index` is one that no other live process has."""

import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager

import numpy as np

from repertory.envs.make.factory import EnvFactory
from repertory.envs.step.copies import make_copies
from repertory.envs.step.workers import WorkerCopies, WorkerPool
from repertory.system.poller import Poller
from repertory.system.watchdog import Heartbeat
from tests.builders import draft_for, plan_for, quirky_toy

NUMBERED = quirky_toy("Numbered")
FIRST = 40
"""Other tests leave copies with the lowest numbers open."""


@contextmanager
def another_process_with(first, count):
    code = f"from repertory.envs.make.indices import claim; held = claim({first}, {count})"
    command = [sys.executable, "-u", "-c", f"{code}; print(held[0].index); input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield int(process.stdout.readline())
        finally:
            process.kill()


def indices_of(copies):
    copies.receive()
    return copies.observations["observation"][:, 0].tolist()


def started(count):
    factory = EnvFactory(draft_for(NUMBERED).config.env)
    copies = make_copies(factory, FIRST, count)
    copies.reset(range(count))
    return closing(copies)


def test_index_is_avoided_while_another_process_lives_and_kept_by_a_rebuilt_copy():
    with ExitStack() as cleanup:
        with another_process_with(FIRST + 1, 1):
            copies = cleanup.enter_context(started(2))
            assert indices_of(copies) == [160, 161]
        copies.step(np.ones(2, int))
        assert len(copies.faults.drain()) == 2
        assert indices_of(copies) == [160, 161]
    with started(2) as alone:
        assert indices_of(alone) == [40, 41]


def test_worker_holds_its_index_through_a_crash_and_frees_it_when_closed():
    spaces = plan_for(quirky_toy("Walk")).spaces
    factory = EnvFactory(draft_for(NUMBERED, {"fault": "segfault"}).config.env)
    with (
        closing(Poller()) as poller,
        closing(WorkerPool(factory, spaces, poller, Heartbeat())) as pool,
    ):
        copies = WorkerCopies(pool, FIRST, 1, waits=True)
        copies.reset([0])
        assert indices_of(copies) == [40]
        copies.step(np.ones(1, int))
        assert indices_of(copies) == [40]
        assert "SIGSEGV" in copies.faults.drain()[0]
        with another_process_with(FIRST, 1) as theirs:
            assert theirs == 160
    with another_process_with(FIRST, 1) as theirs:
        assert theirs == 40
