"""The share of its time that the learner waits, in runs whose actors could go faster."""

import statistics

from benchmarks.common import SEEDS, training_lines
from benchmarks.systems import SETTINGS
from benchmarks.tables import header, listed, row

# A learner reports on its last ten seconds, which leaves out the warm-up.
SECONDS = 12
ENDLESS = {"steps": 10**9, "target_return": None}
CASES = {
    "PPO, CartPole, the Zoo's settings": (None, SETTINGS["cartpole-ppo"]["repertory"]),
    "DQN, LunarLander, the Zoo's settings": (None, SETTINGS["lunarlander-dqn"]["repertory"]),
    "`pendulum-td3`": ("pendulum-td3", {}),
}


def run():
    header("Run", "Waiting, for each seed", "Median")
    for title, (preset, settings) in CASES.items():
        runs = [training_lines(preset, seed, settings | ENDLESS, SECONDS) for seed in SEEDS]
        shares = [lines[-1]["waiting_share"] for lines in runs]
        row(title, listed(shares, ".1%"), f"{statistics.median(shares):.1%}")
