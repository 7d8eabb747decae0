"""What traced inference and compiled updates save, in an actor alone and in a whole run.

Both are in CPU time, and the variants take turns. A whole run's is that of all its processes, from
their start to their end. A run before them fills the compiler's cache.
"""

import os
import statistics
import subprocess

import psutil

from benchmarks.actor import actor
from benchmarks.common import SEEDS, cpu_seconds, scratch, train_command
from benchmarks.tables import header, listed, row
from repertory.config.draft import Draft
from repertory.planning.preflight import prepare

ACTORS = {
    "PPO, LunarLander, 32 copies": {"env": "LunarLander-v3"},
    "PPO, HalfCheetah, 8 copies": {"env": "HalfCheetah-v5", "collect.streams": 8},
}
CASES = {
    "PPO, LunarLander": {"env": "LunarLander-v3", "steps": 150_000},
    "DQN, LunarLander": {"env": "LunarLander-v3", "algo.name": "dqn", "steps": 30_000},
}
# The value of `compile`, and that of REPERTORY_COMPILE, which leaves inference alone.
VARIANTS = {"Neither": (False, "0"), "Traced inference": ("auto", "0"), "Both": (True, "1")}


def actor_rate(keys, seed, choice):
    draft = Draft()
    draft.update({**keys, "seed": seed, "compile": choice}, "benchmark")
    return actor(prepare(draft).plan)


def run_seconds(keys, seed, choice, switch):
    keys = keys | {"compile": choice, "evaluation.episodes": 0}
    environment = os.environ | {"REPERTORY_COMPILE": switch, "OMP_NUM_THREADS": "1"}
    started = cpu_seconds(psutil.Process())
    with scratch() as out:
        command = train_command(None, out, seed, keys, actors=1)
        subprocess.run(command, check=True, env=environment, stdout=subprocess.DEVNULL)
    return cpu_seconds(psutil.Process()) - started


def cells(by_seed, form):
    """Each variant's figures, with their median."""
    columns = zip(*by_seed, strict=True)
    return [f"{statistics.median(each):{form}} ({listed(each, form, '; ')})" for each in columns]


def run():
    header("An actor's steps for each CPU second", "In torch", "Traced inference")
    for title, keys in ACTORS.items():
        rates = [[actor_rate(keys, seed, choice) for choice in (False, "auto")] for seed in SEEDS]
        row(title, *cells(rates, ",.0f"))
    print()
    header("A whole run's CPU seconds", *VARIANTS)
    for title, keys in CASES.items():
        run_seconds(keys, 0, *VARIANTS["Both"])
        times = [[run_seconds(keys, seed, *each) for each in VARIANTS.values()] for seed in SEEDS]
        row(f"{title}, {keys['steps']:,} steps", *cells(times, ".1f"))
