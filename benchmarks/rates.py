"""Steps a second with the same network, batch and updates per step."""

import statistics
import subprocess

from benchmarks import sb3
from benchmarks.common import SEEDS, header, json_lines, listed, row, scratch, train_command

SECONDS = 60
CASES = {
    "PPO, LunarLander-v3, the Zoo's": (None, sb3.ZOO_LUNARLANDER_PPO),
    "TD3, Pendulum-v1, the Zoo's": (None, sb3.ZOO_PENDULUM_TD3),
    "TD3, Pendulum-v1, `pendulum-td3`'s": ("pendulum-td3", {"steps": 10**6, "target_return": None}),
}


def ours(preset, settings, seed):
    """The rate, and the share of its time that the learner waited."""
    # Stable-Baselines3 does not evaluate while it trains either.
    timed = {**settings, "seconds": SECONDS, "log_seconds": 0.1, "evaluation.episodes": 0}
    with scratch() as out:
        subprocess.run(
            train_command(preset, out, seed, timed), check=True, stdout=subprocess.DEVNULL
        )
        lines = [line for line in json_lines(out / "metrics.jsonl") if line["kind"] == "training"]
    after_update = {}
    for line in lines:
        if line["updates"]:
            after_update.setdefault(line["updates"], line | {"time": line["wall_seconds"]})
    return sb3.rate(list(after_update.values())), lines[-1]["waiting_share"]


def run():
    header(
        "Settings",
        "Repertory",
        "Stable-Baselines3",
        "Its threads",
        "Ratio of medians",
        "Our learner waits",
    )
    for name, (preset, settings) in CASES.items():
        config = sb3.resolved(preset, settings)
        threads, our_runs, theirs = sb3.best_threads(config), [], []
        for seed in SEEDS:
            our_runs.append(ours(preset, settings, seed))
            theirs.append(sb3.rate(sb3.train(config | {"seed": seed}, threads, SECONDS + 4)))
        our_rates, waits = zip(*our_runs, strict=True)
        ratio = statistics.median(our_rates) / statistics.median(theirs)
        row(
            name,
            listed(our_rates, ".0f"),
            listed(theirs, ".0f"),
            threads,
            f"{ratio:.2f}×",
            f"{statistics.median(waits):.1%}",
        )
