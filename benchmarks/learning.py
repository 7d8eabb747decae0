"""Whether each preset reaches its score."""

import statistics

import numpy as np

from benchmarks.common import SEEDS, header, listed, row
from benchmarks.scoring import baseline, train_and_score

ONE_SEED_SECONDS = 600
SCORES = {
    "cartpole-ppo": 475,
    "cartpole-a2c": 475,
    "cartpole-impala": 475,
    "pendulum-ddpg": -175,
    "pendulum-td3": -175,
    "pendulum-sac": -175,
    "lunarlander-ppo": 200,
    "lunarlander-dqn": 200,
    "lunarlander-ddpg": 200,
    "bipedalwalker-ppo": 250,
    "bipedalwalker-td3": 290,
    "reacher-a2c": lambda: 2 / 3 * baseline("Reacher-v5", lambda space: np.zeros(space.shape)),
    "catch-ppo": 9,
    "catch-dqn": 9,
    "memory-ppo": 450,
    "memory-dqn": 450,
}
WITHOUT_MEMORY = 150


def report(title, goal, preset, settings=None):
    runs = [train_and_score(preset, SEEDS[0], settings)]
    if runs[0]["seconds"] < ONE_SEED_SECONDS:
        runs += [train_and_score(preset, seed, settings) for seed in SEEDS[1:]]
    by = {key: [result[key] for result in runs] for key in runs[0]}
    row(
        title,
        listed(by["score"], ".3g"),
        f"{statistics.median(by['score']):.3g}",
        goal,
        listed(by["steps"], ".0f"),
        listed(by["seconds"], ".0f"),
    )


def run(*presets):
    header("Preset", "Scores", "Median", "Goal", "Thousand steps", "Seconds")
    for preset in presets or SCORES:
        goal = SCORES[preset]
        report(f"`{preset}`", f"{goal() if callable(goal) else goal:.3g}", preset)
        if preset.startswith("memory-"):
            title = f"`{preset}` without its LSTM"
            report(title, f"under {WITHOUT_MEMORY}", preset, {"network.lstm": None})
