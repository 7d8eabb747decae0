"""Seconds from the command's start to the first update, against a bare `import torch`."""

import statistics
import subprocess
import sys
import time
from contextlib import closing

from benchmarks.common import SEEDS, scratch
from benchmarks.systems import train_ours
from benchmarks.tables import header, listed, row


def first_update(seed):
    """Until its checkpoint has been written."""
    with scratch() as folder, closing(train_ours(folder, "cartpole-ppo", {}, seed, 1)) as marks:
        return next(marks).seconds


def bare_import():
    """Without the interpreter's exit."""
    started = time.time()
    code = "import time, torch; print(time.time())"
    return float(subprocess.check_output([sys.executable, "-c", code])) - started


def run():
    first_update(0)  # Fills the caches of files and of bytecode.
    ours, bare = zip(*((first_update(seed), bare_import()) for seed in SEEDS), strict=True)
    header("To the first update of `cartpole-ppo`", "`import torch`", "Ratio of medians")
    ratio = statistics.median(ours) / statistics.median(bare)
    row(listed(ours, ".2f"), listed(bare, ".2f"), f"{ratio:.2f}×")
