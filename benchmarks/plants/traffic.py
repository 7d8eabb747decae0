"""Traffic lights against their maps' own fixed timing, in SUMO.

A run is given the task, the measure, a budget and `algo: auto`. It has no key about workers or
seeding, although libsumo holds one simulation in a process and sumo-rl repeats its last seed. Its
best checkpoint, fixed timing and random phases then play the same seeds, in a loop of our own.
"""

import json
import shutil
import statistics
import subprocess
from contextlib import closing
from functools import partial

import numpy as np
import psutil

import repertory
from benchmarks import results
from benchmarks.common import cpu_seconds, train_command
from benchmarks.plants.ingolstadt import Signals
from benchmarks.plants.paired import EPISODES, code, interval, require
from benchmarks.rows import Result, Row
from repertory.evaluation.intervals import ci95

PACKAGES = "sumo-rl==1.4.5 libsumo==1.28.0 eclipse-sumo==1.28.0"
STEPS = {"ingolstadt1": 40_000, "ingolstadt7": 50_000}


def folder(city, steps, seed):
    """A run is kept, since training and scoring each take long, and resume apart."""
    return results.FOLDER / f"{city}-{steps}-{seed}"


def trained(city, steps, seed):
    out = folder(city, steps, seed)
    shutil.rmtree(out, ignore_errors=True)
    settings = {
        "env.id": code("ingolstadt.py:Signals"),
        "env.kwargs.city": city,
        "algo.name": "auto",
        "steps": steps,
        "evaluation.measure": "info/delay",
        "evaluation.minimize": True,
    }
    before = cpu_seconds(psutil.Process())
    subprocess.run(train_command(None, out, seed, settings), check=True, stdout=subprocess.DEVNULL)
    summary = json.loads((out / "summary.json").read_text())
    return summary | {"cpu_seconds": cpu_seconds(psutil.Process()) - before}


def delays(env, act):
    """The mean delay in each of the shared episodes."""
    found = []
    with closing(env):
        for seed in range(EPISODES):
            observations, is_over = env.reset(seed=seed)[0], False
            while not is_over:
                observations, _, _, truncated, infos = env.step(act(observations))
                is_over = all(truncated.values())
            found.append(infos[env.agents[0]]["delay"])
    return found


def of_policy(city, steps, seed):
    return delays(Signals(city), repertory.load(folder(city, steps, seed)).act)


def of_fixed_timing(city):
    return delays(Signals(city, fixed=True), lambda _: None)


def of_random_phases(city):
    env, rng = Signals(city), np.random.default_rng(0)
    return delays(env, lambda seen: {name: rng.integers(env.action_space(name).n) for name in seen})


def against_fixed(own, fixed):
    """The ratio of the mean delays, and a text that has the paired interval too."""
    mean, usual = statistics.fmean(own), statistics.fmean(fixed)
    gaps = [ours - theirs for ours, theirs in zip(own, fixed, strict=True)]
    gap = interval({"mean": mean - usual, "ci95": ci95(gaps)}, digits=1)
    return mean / usual, f"{mean / usual:.2f}x: {mean:.1f} s against {usual:.1f}, {gap}"


def learned(city, most, trials):
    require("sumo_rl", PACKAGES)
    ratios, texts = [], []
    for seed in trials.seeds:
        run = trials.once(trained, city, STEPS[city], seed)
        own = trials.once(of_policy, city, STEPS[city], seed)
        ratio, text = against_fixed(own, trials.once(of_fixed_timing, city))
        ratios.append(ratio)
        texts.append(f"{text}, after {run['cpu_seconds'] / 60:.0f} CPU-minutes")
    return Result("; ".join(texts), max(ratios) <= most)


def unlearned(city, trials):
    require("sumo_rl", PACKAGES)
    own, fixed = trials.once(of_random_phases, city), trials.once(of_fixed_timing, city)
    return Result(against_fixed(own, fixed)[1])


def rows(city, signals, most):
    title = f"Mean delay at {signals}, against fixed timing"
    return [
        Row(city, title, f"at most {most}x", partial(learned, city, most)),
        Row(f"{city}-random", "The same with random phases", "", partial(unlearned, city)),
    ]


ROWS = [*rows("ingolstadt1", "one signal", 0.65), *rows("ingolstadt7", "seven signals", 0.7)]
