"""The gradient steps of a run with an empty cache, against those of the same run eager.

One run of the longest time stands for the shorter ones too: nothing in a run depends on when it
will end, so its count at 10 seconds is that of a run of 10 seconds. The two runs go at the same
time, each on half of the cores, so that a drift in the machine's speed meets both.
"""

import os
from concurrent.futures import ProcessPoolExecutor

from benchmarks.common import SEEDS, scratch, training_lines
from benchmarks.systems import SETTINGS
from benchmarks.tables import header, row

MOMENTS = (10, 60, 600)
CASES = {"halfcheetah-ppo": "PPO, HalfCheetah", "halfcheetah-sac": "SAC, HalfCheetah"}


def steps_by_moment(settings, seconds, cores):
    os.sched_setaffinity(0, cores)
    with scratch() as empty:
        os.environ["REPERTORY_CACHE"] = str(empty)
        lines = training_lines(None, SEEDS[0], settings | {"steps": 10**9}, seconds)
    return {
        moment: max(line["updates"] for line in lines if line["wall_seconds"] <= moment)
        for moment in MOMENTS
        if moment <= seconds
    }


def run(rows=CASES, seconds=MOMENTS[-1]):
    header("Settings", "Seconds", "Gradient steps, eager", "With a cold cache", "Ratio")
    for case in rows:
        keys = SETTINGS[case]["repertory"]
        cores = sorted(os.sched_getaffinity(0))
        with ProcessPoolExecutor(2) as pool:
            settings = [keys | {"compile": choice} for choice in (False, "auto")]
            eager, cold = pool.map(
                steps_by_moment, settings, [seconds] * 2, [cores[::2], cores[1::2]]
            )
        for moment, steps in eager.items():
            row(
                CASES[case],
                moment,
                f"{steps:,}",
                f"{cold[moment]:,}",
                f"{cold[moment] / steps:.2f}×",
            )
