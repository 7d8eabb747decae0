"""The gradient steps in a first minute with an empty cache, against those of the same run eager.

The two runs go at the same time, each on half of the cores. A drift in the machine's speed then
meets both, and the compiler finds no idle core.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from statistics import median

import numpy as np

from benchmarks.common import scratch
from benchmarks.rows import Result, Row
from benchmarks.speed.rates import DEFAULT_SAC
from benchmarks.speed.runs import updates
from benchmarks.systems import SETTINGS
from benchmarks.tables import listed

SECONDS = 60


def gradient_steps(settings, seed, cores):
    os.sched_setaffinity(0, cores)  # Of this thread, and so of what it starts.
    counts = {}
    with scratch() as empty, closing(updates(settings, seed, {"REPERTORY_CACHE": empty})) as lines:
        for line in lines:
            counts[line["wall_seconds"]] = line["updates"]
            if line["wall_seconds"] > SECONDS:
                break
    return float(np.interp(SECONDS, [*counts], [*counts.values()]))


def cold_and_eager(settings, seed):
    cores = sorted(os.sched_getaffinity(0))
    each = [settings | {"steps": 10**9, "compile": choice} for choice in ("auto", False)]
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(gradient_steps, each, [seed] * 2, [cores[::2], cores[1::2] or cores]))


def against_eager(settings, trials):
    pairs = [trials.once(cold_and_eager, settings, seed) for seed in trials.seeds]
    cold, eager = (listed(counts, ",.0f", "; ") for counts in zip(*pairs, strict=True))
    ratio = median(cold / eager for cold, eager in pairs)
    return Result(f"**{ratio:.2f}×**: {cold}, against {eager}", ratio >= 0.97)


ROWS = [
    Row(
        f"cold-{name}",
        f"A first minute of {title}, against eager",
        "0.97×",
        partial(against_eager, keys),
    )
    for name, title, keys in [
        ("sac", "default SAC on HalfCheetah", DEFAULT_SAC),
        ("ppo", "PPO on HalfCheetah", SETTINGS["halfcheetah-ppo"]["repertory"]),
    ]
]
