"""Whether what is learned depends on the number of copies.

Steps to a score: a run with default settings but for `collect.streams` saves a checkpoint every so
many steps, and the first whose mean over 100 fresh episodes reaches the score counts. A ratio is
that of the medians over seeds. These copies do not sleep, so actors run as far ahead of the learner
as they may, and the policy lag is at its greatest. The `sleeping` rows repeat some cases with a
worker for each copy, where the learner waits instead.

Budgets: the copies note each step themselves, so steps that never reach the learner count too. The
budgets are smaller than the defaults, which makes any excess a larger share.

Updates are not compiled, which changes only rounding, and the runs do not evaluate.
"""

import json
import math
import statistics
import subprocess
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

import psutil
import yaml

from benchmarks import judge
from benchmarks.common import scratch, simulator, train_command
from benchmarks.rows import Result, Row
from benchmarks.simulators import read_diary
from benchmarks.systems import train_ours

PLAIN = {"compile": False, "evaluation.episodes": 0}
STEP_SECONDS = 0.2


class Task(NamedTuple):
    algo: str
    env: str
    score: float
    every: int
    """Steps between checkpoints."""
    give_up: int
    """The steps after which a run counts as a miss."""
    usual_copies: int
    most_ratios: dict[int, float]
    """By the number of copies."""


TASKS = {
    "ppo-cartpole": Task("ppo", "CartPole-v1", 475, 4_096, 200_000, 32, {256: 1.5, 1024: 1.5}),
    "ppo-lander": Task("ppo", "LunarLander-v3", 200, 32_768, 10**6, 32, {256: 1.5, 1024: 3}),
    "sac-pendulum": Task("sac", "Pendulum-v1", -175, 500, 20_000, 4, {64: 2, 256: 2}),
    "dqn-cartpole": Task("dqn", "CartPole-v1", 475, 2_500, 250_000, 8, {64: 2, 256: 2}),
}
SLEEPING = {"ppo-cartpole": 1024, "sac-pendulum": 256}
BUDGETS = {"ppo": 250_000, "dqn": 60_000}
"""For 768 copies."""


def curve(name, copies, seed, sleeps):
    """[steps, score] of each checkpoint, up to the first that reaches the score."""
    task = TASKS[name]
    keys = {"algo": task.algo, "env.id": task.env, "collect.streams": copies}
    if sleeps:
        kwargs = {"name": task.env, "seconds": STEP_SECONDS, "sigma": 0.5}
        keys |= {"env.id": simulator("delayed"), "env.kwargs": kwargs}
    judge.one_thread()
    points = []
    with scratch() as out, closing(train_ours(out, None, PLAIN | keys, seed, task.every)) as run:
        for mark in run:
            if not points:
                _put_judging_first()
            points.append([mark.steps, round(judge.score(task.env, task.score, mark.path), 1)])
            if points[-1][1] >= task.score or mark.steps >= task.give_up:
                break
    return points


def _put_judging_first():
    """Or on a busy machine, the run would go on far past the score."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            process.nice(max(process.nice(), 10))


def steps_to_score(trials, name, copies, sleeps=False):
    ends = [trials.once(curve, name, copies, seed, sleeps)[-1] for seed in trials.seeds]
    return [steps if score >= TASKS[name].score else math.inf for steps, score in ends]


def compared(name, counts, sleeps, trials):
    task = TASKS[name]
    usual = steps_to_score(trials, name, task.usual_copies)
    parts, is_met = [f"{task.usual_copies} copies: {_thousands(usual)}"], True
    for copies in counts:
        steps = steps_to_score(trials, name, copies, sleeps)
        ratio = statistics.median(steps) / statistics.median(usual)
        parts.append(f"{copies:,}: {_thousands(steps)} ({ratio:.2f}×)")
        is_met &= ratio <= task.most_ratios[copies]
    return Result(". ".join(parts), is_met)


def spent(algo, copies, budget, seed, sleeps):
    """The steps that the copies took, and the updates that were made and asked for."""
    with scratch() as out, scratch() as diary:
        seconds = STEP_SECONDS if sleeps else 1e-6  # A step of no time is not noted.
        kwargs = {"seconds": seconds, "continuous": algo == "sac", "diary": str(diary)}
        keys = {"env.id": simulator("Sleeper"), "env.kwargs": kwargs, "collect.streams": copies}
        keys |= {"algo": algo, "steps": budget, "collect.workers": sleeps}
        command = train_command(None, out, seed, PLAIN | keys)
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        steps = sum(kind == "step" for _, kind, *_ in read_diary(diary))
        summary = json.loads((out / "summary.json").read_text())
        updates = summary["updates"] - summary.get("spare_updates", 0)
        settings = yaml.safe_load((out / "config.yaml").read_text())["algo"]
    if algo == "ppo":
        asked = budget * settings["passes"] / settings["minibatch_size"]
    else:
        asked = (budget - settings["warmup_steps"]) * settings["updates_per_step"]
    return {"steps": steps, "updates": updates, "asked": asked}


def excess(sleeps, trials):
    shares = {
        f"{algo.upper()}, {budget:,} steps": [
            trials.once(spent, algo, 768, budget, seed, sleeps)["steps"] / budget - 1
            for seed in trials.seeds
        ]
        for algo, budget in BUDGETS.items()
    }
    return Result(_percentages(shares), max(map(max, shares.values())) <= 0.05)


def updates(trials):
    cases = [(algo, 768, budget) for algo, budget in BUDGETS.items()]
    shares = {}
    for algo, copies, budget in [*cases, ("sac", 1024, 4_000)]:
        runs = [trials.once(spent, algo, copies, budget, seed, False) for seed in trials.seeds]
        shares[f"{algo.upper()} at {copies:,}"] = [run["updates"] / run["asked"] for run in runs]
    return Result(_percentages(shares), min(map(min, shares.values())) >= 0.98)


def _thousands(steps):
    return "; ".join("never" if math.isinf(each) else f"{each / 1000:,.1f}" for each in steps)


def _percentages(shares):
    each = {name: "; ".join(f"{share:.1%}" for share in own) for name, own in shares.items()}
    return ". ".join(f"{name}: {text}" for name, text in each.items())


def _row(name, counts, sleeps=False):
    task = TASKS[name]
    title = f"Thousand steps to {task.env}'s {task.score} with {task.algo.upper()}"
    target = ", ".join(f"{task.most_ratios[copies]}× at {copies:,}" for copies in counts)
    measure = partial(compared, name, counts, sleeps)
    if sleeps:
        return Row(f"sleeping-{name}", f"{title}, on copies that sleep", target, measure)
    return Row(name, title, target, measure)


_EXCESS = "Steps beyond the budget, with 768 copies"
ROWS = [
    *(_row(name, list(task.most_ratios)) for name, task in TASKS.items()),
    *(_row(name, [copies], sleeps=True) for name, copies in SLEEPING.items()),
    Row("excess-steps", _EXCESS, "at most 5%", partial(excess, False)),
    Row("sleeping-excess-steps", f"{_EXCESS} that sleep", "at most 5%", partial(excess, True)),
    Row("owed-updates", "Updates made, of those that are asked for", "at least 98%", updates),
]
