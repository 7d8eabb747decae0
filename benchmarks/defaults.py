"""Whether an algorithm's defaults learn tasks that they were not tuned on."""

import gymnasium

from benchmarks.common import SEEDS
from benchmarks.scoring import baseline, train_and_score
from benchmarks.tables import header, row

SECONDS = 300
TASKS = {
    "Acrobot-v1": "a2c",
    "FrozenLake-v1": "ppo",
    "MountainCar-v0": "dqn",
    "InvertedPendulum-v5": "td3",
    "InvertedDoublePendulum-v5": "sac",
}


def run():
    header("Task", "Algorithm", "Random", "Published", "Score", "Of the way", "Seconds")
    for name, algo in TASKS.items():
        random = baseline(name, lambda space: space.sample())
        published = gymnasium.spec(name).reward_threshold
        # The target changes nothing that is learned. It ends the run once there is no more to show.
        settings = {"env": name, "algo": algo, "target_return": published}
        result = train_and_score(None, SEEDS[0], settings, seconds=SECONDS)
        share = (result["score"] - random) / (published - random)
        scores = (f"{value:.4g}" for value in (random, published, result["score"]))
        row(name, algo, *scores, f"{share:.0%}", f"{result['seconds']:.0f}")
