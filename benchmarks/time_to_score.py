"""Seconds from the command's start to the first checkpoint that reaches the score.

Every system saves checkpoints at the same interval of steps, and judge.py scores them after the
run, on 100 held-out episodes. Repertory runs the task's preset, with the evaluations that it makes.
Each peer runs on its published settings, and Stable-Baselines3 and SBX on the preset's too. A peer
is stopped at five times our median, and its third seed is left out once two have been stopped.
"""

import math
import multiprocessing
import statistics
from dataclasses import dataclass
from pathlib import Path

from benchmarks import judge, picture
from benchmarks.common import SEEDS, scratch
from benchmarks.results import remembered
from benchmarks.systems import PEERS, SB3, SBX, SETTINGS, Failure, train_ours
from benchmarks.tables import header, row
from benchmarks.translation import for_sb3
from repertory.system.machine import usable_cores

PATIENCE = 5
PICTURE = Path(__file__).parents[1] / "docs/time-to-score.png"
OURS = "Repertory"
BORROWING = {peer: f"{peer.title} with our settings" for peer in (SB3, SBX)}


@dataclass(frozen=True)
class Task:
    preset: str
    title: str
    env: str
    goal: float
    every: int
    """Steps from one checkpoint to the next, in every system."""

    def seconds(self, curve):
        return curve[-1][0] if curve and curve[-1][2] >= self.goal else math.inf

    def median(self, curves):
        return statistics.median(map(self.seconds, curves))


TASKS = {
    task.preset: task
    for task in (
        Task("cartpole-ppo", "CartPole, PPO", "CartPole-v1", 475, 4_096),
        Task("lunarlander-ppo", "LunarLander, PPO", "LunarLander-v3", 200, 16_384),
        Task("pendulum-td3", "Pendulum, TD3", "Pendulum-v1", -175, 256),
        Task("pendulum-sac", "Pendulum, SAC", "Pendulum-v1", -175, 256),
        Task("lunarlander-dqn", "LunarLander, DQN", "LunarLander-v3", 200, 4_096),
    )
}


def scored(task, marks):
    with multiprocessing.get_context("fork").Pool(usable_cores(), judge.one_thread) as pool:
        return judge.curve(task.env, task.goal, marks, pool.imap)


def ours(task):
    def measure(seed):
        with scratch() as folder:  # Nothing is scored until the run is over.
            return scored(task, list(train_ours(folder, task.preset, {}, seed, task.every)))

    return [remembered(measure, seed, key=["repertory", task.preset]) for seed in SEEDS]


def theirs(task, peer, settings, limit):
    """It leaves out the last seed once the others have settled the median as over the limit."""
    threads = peer.threads(task.env, settings)

    def measure(seed):
        with scratch() as folder:
            run = peer.train(folder, task.env, settings, seed, threads, task.every, limit)
            return scored(task, list(run))

    curves = []
    for seed in SEEDS:
        if [task.seconds(curve) for curve in curves].count(math.inf) <= len(SEEDS) // 2:
            curves.append(remembered(measure, seed, key=[peer.name, task.preset, settings, limit]))
    return curves


def race(task, systems):
    """Prints the task's rows, and gives each system's curves."""
    curves = {OURS: ours(task)}
    if (median := task.median(curves[OURS])) == math.inf:
        raise SystemExit(f"{task.preset} does not reach its score.")
    limit, published = math.ceil(PATIENCE * median), SETTINGS[task.preset]

    def show(name):
        times = ", ".join(
            f"{s:.1f}" if s < math.inf else "-" for s in map(task.seconds, curves[name])
        )
        middle = task.median(curves[name])
        cell = f"{middle:.1f}" if middle < math.inf else f"over {limit}"
        row(task.title, name, times, cell, shown(middle / median))

    show(OURS)
    entries = [(peer.title, peer, published[peer.name]) for peer in PEERS if peer.name in published]
    borrowed = for_sb3(task.preset)
    entries += [(name, peer, borrowed) for peer, name in BORROWING.items()]
    for name, peer, settings in entries:
        if systems and peer.name not in systems:
            continue
        try:
            curves[name] = theirs(task, peer, settings, limit)
        except Failure as failure:
            row(task.title, name, f"Failed: {failure}", "", "")
        else:
            show(name)
    return curves


def shown(ratio):
    return f"{ratio:.1f}×" if ratio < math.inf else f"over {PATIENCE}×"


def run(systems=None):
    header("Task", "System", "Seconds for each seed", "Median", "Against Repertory")
    results = {task: race(task, systems) for task in TASKS.values()}
    if not systems:
        picture.draw(results, PICTURE)
