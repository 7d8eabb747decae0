"""Whether each preset reaches its score.

It trains until an evaluation confirms its `target_return`, and `repertory evaluate` then scores it
on held-out episodes. Seconds are for the whole of `repertory train`.
"""

import statistics
from functools import partial

import numpy as np

from benchmarks import games
from benchmarks.common import SEEDS
from benchmarks.scoring import EPISODES, baseline, train_and_score
from benchmarks.tables import header, listed, row

ONE_SEED_SECONDS = 600


def reacher_goal():
    still = baseline("Reacher-v5", lambda space: np.zeros(space.shape))
    return f"{2 / 3 * still:.3g} (never moving: {still:.3g})"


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
    "reacher-a2c": reacher_goal,
    "catch-ppo": 9,
    "catch-dqn": 9,
    "memory-ppo": 450,
    "memory-dqn": 450,
    "speaker-maddpg": games.speaker_goal,
    "speaker-mappo": games.speaker_goal,
    "spread-maddpg": games.spread_goal,
    "spread-mappo": games.spread_goal,
    "spread-ippo": games.spread_goal,
    "spread-central": games.spread_goal,
    "zombies-ppo": games.zombies_goal,
    "cartpole-ga": 475,
    "cartpole-es": 475,
    "lunarlander-es": 200,
    "carracing-ga": 300,
}
WITHOUT_MEMORY = 150


def report(title, goal, preset, settings=None):
    train = partial(
        train_and_score,
        preset,
        settings=settings,
        episodes=20 if "carracing" in preset else EPISODES,
    )
    runs = [train(SEEDS[0])]
    if runs[0]["seconds"] < ONE_SEED_SECONDS:
        runs += map(train, SEEDS[1:])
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
        report(f"`{preset}`", goal() if callable(goal) else goal, preset)
        if preset.startswith("memory-"):
            title = f"`{preset}` without its LSTM"
            report(title, f"under {WITHOUT_MEMORY}", preset, {"network.lstm": None})
