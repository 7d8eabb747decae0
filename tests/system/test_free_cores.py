"""Which cores the simulators leave to a learner's spare updates."""

import os
import subprocess
import sys

import pytest

from repertory.system.free_cores import Load, left_free, load_now
from tests.waiting import until


@pytest.mark.parametrize(
    ("own", "foreign", "free"),
    [
        pytest.param([0, 0], 0, 0, id="too few looks"),
        pytest.param([0, 0, 9, 0], 0, 2, id="copies that sleep, and wake together"),
        pytest.param([0, 1, 0, 0], 5, 2, id="those on a busy machine"),
        pytest.param([1, 1, 1, 2], 0, 1, id="one that computes"),
        pytest.param([1, 1, 1, 1], 1, 0, id="that beside another program"),
        pytest.param([2, 2, 3, 2], 0, 0, id="both cores full"),
        pytest.param([0, 2, 0, 2], 0, 0, id="both full half of the time"),
    ],
)
def test_free_cores_of_two(own, foreign, free):
    assert left_free(2, [Load(count, foreign) for count in own]) == free


def test_threads_count_by_their_state_their_core_and_their_ancestors(tmp_path):
    ours, launcher = min(os.sched_getaffinity(0)), 10**8

    def thread(pid, number, state, parent, core=ours):
        (folder := tmp_path / str(pid) / "task" / str(number)).mkdir(parents=True)
        (folder / "stat").write_text(f"{number} (a) R (b) {state} {parent} {'0 ' * 34}{core} 0\n")

    thread(os.getpid(), 1, "R", launcher)
    thread(launcher + 1, 1, "S", launcher)
    for number, state in enumerate("SRR"):
        thread(launcher + 2, number, state, launcher + 1)
    thread(launcher + 3, 1, "R", 0)
    thread(launcher + 4, 1, "R", launcher, core=10**6)
    (tmp_path / str(launcher + 5)).mkdir()  # It has just ended.
    assert load_now(launcher, tmp_path) == Load(own=2, foreign=1)
    assert load_now(None, tmp_path) == Load(own=3, foreign=0)


def test_real_process_counts_only_while_it_computes():
    program = "input()\nwhile True: pass"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE) as child:
        try:
            until(lambda: load_now(os.getpid()).own == 0)
            child.stdin.write(b"\n")
            child.stdin.flush()
            until(lambda: all(load_now(os.getpid()).own for _ in range(5)))
        finally:
            child.kill()
