"""Rare rewards and logged data. Each row has the run without its method beside it.

Every run has default settings, but for the method's key and its evaluations. A score is the last
checkpoint's, on fresh episodes.

Runs stay in `.results/sparse`, so the same command goes on after an interruption.
"""

import os
import subprocess

from benchmarks import results
from benchmarks.common import evaluation, json_lines, train_command
from benchmarks.tables import header, row

FOLDER = results.FOLDER / "sparse"
EPISODES = 50
REACH, PUSH = (f"gymnasium_robotics:Fetch{task}-v4" for task in ("Reach", "Push"))
DOOR_KEY = "minigrid:MiniGrid-DoorKey-8x8-v0"
HINDSIGHT = {"algo": "sac", "replay.hindsight": True}


def trained(name, seed, keys):
    out = FOLDER / f"{name}-{seed}"
    command = [*train_command(None, out, seed, keys), "--resume"]
    variables = os.environ | {"REPERTORY_THREADS": "1"}
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=variables)
    return out


def final(run, measure="mean_return", *flags):
    return evaluation(run, "--checkpoint=latest", f"--episodes={EPISODES}", *flags)[measure]


def described(run, measure, goal):
    """Its last checkpoint's score, and the step at which an evaluation first reached the goal."""
    key = "evaluation_return" if measure == "mean_return" else measure
    scored = (line for line in json_lines(run / "metrics.jsonl") if line["kind"] == "evaluation")
    first = next((f"{x['env_steps']:,}" for x in scored if x[key] >= goal), "never")
    return f"{final(run, measure):.2f} ({first})"


def with_and_without(name, seed, keys, method, measure, goal):
    runs = trained(name, seed, keys | method), trained(f"{name}-without", seed, keys)
    return [described(run, measure, goal) for run in runs]


def reach(seed):
    keys = {"env": REACH, "algo": "sac", "steps": 30_000, "evaluation.every": 2_000}
    return with_and_without("reach", seed, keys, HINDSIGHT, "success_rate", 0.95)


def push(seed):
    """It stops once it has learned the task, and the run without hindsight gets as many steps."""
    keys = {"env": PUSH, "algo": "sac", "steps": 750_000, "evaluation.every": 10_000}
    keys |= {"evaluation.measure": "success_rate", "evaluation.target": 0.9}
    learned = trained("push", seed, keys | HINDSIGHT)
    steps = json_lines(learned / "metrics.jsonl")[-1]["env_steps"]
    runs = learned, trained("push-without", seed, keys | {"steps": steps})
    return [described(run, "success_rate", 0.8) for run in runs]


def door_key(seed):
    keys = {"env": DOOR_KEY, "algo": "ppo", "steps": 300_000}
    return with_and_without("door-key", seed, keys, {"curiosity": True}, "mean_return", 0.9)


def shown_door_key(seed):
    """25 episodes of the curious policy, for a learner without curiosity."""
    keys = {"env": DOOR_KEY, "algo": "ppo", "steps": 300_000}
    teacher, data = (
        trained("door-key", seed, keys | {"curiosity": True}),
        FOLDER / f"door-{seed}.npz",
    )
    evaluation(teacher, "--episodes=25", "--seed=1000", f"--record={data}")
    keys |= {"steps": 900_000}
    return with_and_without("shown", seed, keys, {"demonstrations": str(data)}, "mean_return", 0.9)


ROWS = {
    "reach": ("FetchReach, SAC, hindsight", reach),
    "push": ("FetchPush, SAC, hindsight", push),
    "door-key": ("DoorKey-8x8, PPO, curiosity", door_key),
    "shown": ("DoorKey-8x8, PPO, 25 demonstrations", shown_door_key),
}


def run(rows=ROWS, seeds=(0,)):
    header("Task", "Seed", "With the method", "Without")
    for name in rows:
        for seed in seeds:
            row(ROWS[name][0], seed, *ROWS[name][1](seed))
