"""Scores after the same steps in float32 and in bfloat16: the last checkpoint's, on 20 episodes.

Each run has one thread, and as many run at once as there are cores. `updates` has the speeds.
"""

import os
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.common import SEEDS, evaluation, scratch, train_command
from benchmarks.systems import SETTINGS
from benchmarks.tables import header, listed, row
from repertory.system.machine import usable_cores

CASES = {
    "halfcheetah-sac": (None, SETTINGS["halfcheetah-sac"]["repertory"] | {"steps": 15_000}),
    "catch-ppo": ("catch-ppo", {"target_return": None, "steps": 50_000}),
}


def score(preset, settings, seed):
    with scratch() as out:
        command = train_command(preset, out, seed, settings | {"evaluation.episodes": 0})
        variables = os.environ | {"REPERTORY_THREADS": "1"}
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=variables)
        return evaluation(out / "checkpoints/latest.safetensors", "--episodes=20")["mean_return"]


def run(rows=CASES):
    header("Task", "Steps", "Precision", "Scores", "Median")
    for case in rows:
        preset, keys = CASES[case]
        with ThreadPoolExecutor(usable_cores()) as pool:
            runs = {
                name: pool.map(partial(score, preset, keys | {"precision": name}), SEEDS)
                for name in ("float32", "bfloat16")
            }
            for name, scores in runs.items():
                middle = statistics.median(scores := list(scores))
                row(
                    case, f"{keys['steps']:,}", name, listed(scores, ",.4g", "; "), f"{middle:,.4g}"
                )
