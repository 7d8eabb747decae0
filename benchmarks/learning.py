"""Whether each preset reaches its score, with one actor and with four."""

import json
import statistics
import subprocess
import time

import yaml

from benchmarks.common import BIN, SEEDS, header, listed, row, scratch, train_command

SCORES = {"cartpole-ppo": 475, "lunarlander-ppo": 200, "pendulum-td3": -175}


def train_and_score(preset, seed, actors):
    with scratch() as out:
        started = time.monotonic()
        subprocess.run(
            train_command(preset, out, seed, actors=actors), check=True, stdout=subprocess.DEVNULL
        )
        seconds = time.monotonic() - started
        score = json.loads(subprocess.check_output([BIN / "repertory", "evaluate", out, "--json"]))
        summary = json.loads((out / "summary.json").read_text())
        warmup = yaml.safe_load((out / "config.yaml").read_text())["algo"].get("warmup_steps", 0)
    return {
        "score": score["mean_return"],
        "steps": summary["env_steps"] / 1000,
        "seconds": seconds,
        "ratio": summary["updates"] / (summary["env_steps"] - warmup),
        "lag": summary["max_policy_lag"],
    }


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
    for preset, goal in SCORES.items():
        for actors in (1, 4):
            runs = [train_and_score(preset, seed, actors) for seed in SEEDS]
            by = {key: [result[key] for result in runs] for key in runs[0]}
            row(
                f"`{preset}`",
                actors,
                listed(by["score"], ".0f"),
                f"{statistics.median(by['score']):.0f}",
                goal,
                listed(by["steps"], ".0f"),
                listed(by["seconds"], ".0f"),
                f"{statistics.median(by['ratio']):.4g}",
                max(by["lag"]),
            )
