"""What each process of a real run costs for a step, and what larger fleets would need by that."""

import math
import subprocess
import time
from contextlib import closing

import psutil

from benchmarks.common import cpu_seconds, header, row, scratch, train_command
from repertory.checkpoint import Checkpoint
from repertory.folder import RunFolder
from repertory.planning import stored_plan
from repertory.rpc import Client

SECONDS = 40
STREAMS = 16
# A service has one thread, and needs room for bursts.
FULL = 0.7
SETTINGS = {
    "env": "BipedalWalker-v3",
    "algo": {"name": "ppo", "passes": 4, "minibatch_size": 1024},
    "collect": {"streams": STREAMS, "slots": 1},
    "evaluation.episodes": 0,
}
PROCESSES = {"actor": "_actor", "replay": "_replay", "Redis": "-server", "learner": "_learner"}


def measure():
    """CPU-seconds for each step and memory, by process, and the bytes that a step sends."""
    with scratch() as out:
        folder, command = RunFolder(out), train_command(None, out, 0, SETTINGS, actors=1)
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as launcher:
            while not (folder.exists() and (address := folder.live_address)):
                time.sleep(1)
            commands = {child: " ".join(child.cmdline()) for child in launcher.children()}
            parts = {n: next(c for c in commands if w in commands[c]) for n, w in PROCESSES.items()}
            with closing(Client(address)) as client:
                while not client.status(30).progress.updates:
                    time.sleep(0.1)
                marks = []
                for pause in (0, SECONDS):
                    time.sleep(pause)
                    blocks = client.status().tables[0].inserted_blocks
                    marks.append((blocks, {name: cpu_seconds(p) for name, p in parts.items()}))
            memory = {name: process.memory_info().rss for name, process in parts.items()}
            launcher.terminate()
        saved = Checkpoint.load(folder.checkpoint("latest"))
    layout = stored_plan(saved.config, saved.spaces).layout
    steps = (marks[1][0] - marks[0][0]) * layout.block_rows
    costs = {name: (marks[1][1][name] - marks[0][1][name]) / steps for name in parts}
    weights = sum(array.nbytes for array in saved.parts["policy"].values())
    return costs, memory, (2 * layout.block_bytes + weights) / layout.block_rows


def run():
    costs, memory, sent = measure()
    header("Process", "CPU-microseconds a step", "Resident MB")
    for name, cost in costs.items():
        row(name, f"{cost * 1e6:.1f}", f"{memory[name] / 1e6:.0f}")
    print()
    header(
        "Actors", "Steps a second", "Actors' GB", "Shards", "Redis cores", "MB/s", "Learner cores"
    )
    for actors in (10, 100, 1000):
        rate = actors / costs["actor"]
        row(
            f"{actors:,}",
            f"{rate:,.0f}",
            f"{actors * memory['actor'] / 1e9:.0f}",
            math.ceil(rate * costs["replay"] / FULL),
            f"{rate * costs['Redis']:.2f}",
            f"{rate * sent / 1e6:,.0f}",
            f"{rate * costs['learner']:.1f}",
        )
