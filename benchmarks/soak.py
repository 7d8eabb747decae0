"""Whether any process of a run with a full table keeps growing, over half an hour."""

import re
import statistics
import time

from benchmarks.common import running, scratch, train_command
from benchmarks.tables import header, row
from repertory.client import Replay

SETTINGS = {
    "steps": 10**9,
    "target_return": None,
    "collect.streams": 4,
    "replay.rows": 20_000,
    "replay.prioritized": True,
    "algo.updates_per_step": 0.1,
    "evaluation.every": 20_000,
}


def readings(process):
    return process.memory_info().rss / 1e6, process.num_threads(), process.num_fds()


def minute(processes):
    """Medians, since a checkpoint or a request holds a file or a thread for a moment."""
    samples = []
    for _ in range(30):
        samples.append({name: readings(process) for name, process in processes.items()})
        time.sleep(2)
    return {
        n: [*map(statistics.median_low, zip(*(s[n] for s in samples), strict=True))]
        for n in processes
    }


def run():
    with scratch() as out, running(*train_command("pendulum-td3", out, 0, SETTINGS, 1)) as launcher:
        time.sleep(9 * 60)
        processes = {"launcher": launcher}
        for child in launcher.children():
            if kind := re.search("actor|learner|replay|redis|valkey", " ".join(child.cmdline())):
                processes[kind[0]] = child
        with Replay(out) as replay:
            (table,), first = replay.status().tables, replay.status().progress.env_steps
            assert table.rows == table.capacity_rows, "The table is not full."
        early = minute(processes)
        time.sleep(19 * 60)
        late = minute(processes)
        with Replay(out) as replay:
            turnovers = (replay.status().progress.env_steps - first) / table.rows
    header("Process", "MB at minute 10", "At 30", "Growth", "Threads", "File handles")
    for name, (memory, threads, files) in early.items():
        now, its_threads, its_files = late[name]
        changes = (f"{threads} to {its_threads}", f"{files} to {its_files}")
        row(name, f"{memory:.1f}", f"{now:.1f}", f"{now / memory - 1:.1%}", *changes)
    print(f"\nThe table was turned over {turnovers:.0f} times in between.")
