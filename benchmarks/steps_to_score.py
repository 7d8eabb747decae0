"""Whether asynchrony costs experience: steps to the score, with the Zoo's settings in both.

Checkpoints are scored as for the time to score. Our PPO keeps its clip range constant, where the
Zoo shrinks it. With four actors, TD3 has four copies of the environment, where the Zoo has one.
"""

import math
import statistics
from contextlib import closing

from benchmarks import judge
from benchmarks.common import SEEDS, scratch
from benchmarks.results import remembered
from benchmarks.systems import SB3, SETTINGS, train_ours
from benchmarks.tables import header, listed, row
from benchmarks.time_to_score import TASKS

# The Zoo's budget, and the steps between checkpoints.
CASES = {"cartpole-ppo": (100_000, 1_024), "pendulum-td3": (20_000, 256)}


def steps(preset, actors, seed):
    """Of Stable-Baselines3 if there are no `actors`. Checkpoints are scored as they come."""
    task, (budget, every), settings = TASKS[preset], CASES[preset], SETTINGS[preset]
    with scratch() as folder:
        if actors:
            streams = max(settings["repertory"]["collect"]["streams"], actors)
            keys = {"steps": budget, "collect.streams": streams, "evaluation.episodes": 0}
            run = train_ours(folder, None, settings["repertory"] | keys, seed, every, actors)
        else:
            run = SB3.train(folder, task.env, settings["sb3"] | {"steps": budget}, seed, 1, every)
        with closing(run):
            _, taken, score = judge.curve(task.env, task.goal, run)[-1]
    return taken if score >= task.goal else math.inf


def run():
    judge.one_thread()
    header("Task", "System", "Steps for each seed", "Median", "Ratio")
    for preset in CASES:
        medians = {}
        for actors in (0, 1, 4):
            key = ["repertory" if actors else SB3.name, "steps"]
            taken = [remembered(steps, preset, actors, seed, key=key) for seed in SEEDS]
            median = medians[actors] = statistics.median(taken)
            name = f"Repertory, {actors} actor{'s' * (actors > 1)}" if actors else SB3.title
            cells = listed(taken, ",.0f", "; "), f"{median:,.0f}", f"{median / medians[0]:.2f}×"
            row(TASKS[preset].title, name, *cells)
