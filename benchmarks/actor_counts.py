"""Whether learning is the same with one actor as with four."""

import statistics

from benchmarks.common import SEEDS
from benchmarks.learning import SCORES
from benchmarks.scoring import train_and_score
from benchmarks.tables import header, listed, row

PRESETS = ("cartpole-ppo", "lunarlander-ppo", "pendulum-td3")
BALANCED = {"collect.balanced": True}


def run():
    header(
        "Preset",
        "Actors",
        "Scores",
        "Median",
        "Goal",
        "Thousand steps",
        "Seconds",
        "Updates per step",
        "Most lag",
    )
    for preset in PRESETS:
        for actors in (1, 4):
            runs = [train_and_score(preset, seed, BALANCED, actors) for seed in SEEDS]
            by = {key: [result[key] for result in runs] for key in runs[0]}
            row(
                f"`{preset}`",
                actors,
                listed(by["score"], ".0f"),
                f"{statistics.median(by['score']):.0f}",
                SCORES[preset],
                listed(by["steps"], ".0f"),
                listed(by["seconds"], ".0f"),
                f"{statistics.median(by['ratio']):.4g}",
                max(by["lag"]),
            )
