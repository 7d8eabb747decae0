"""Whether default settings learn on a simulator of which a process can hold only one.

PPO trains on sumo-rl's single intersection, on libsumo, with no key about workers. Its best
checkpoint and the intersection's own fixed timing then play the same seeds. A vehicle is queued
while it stands still or waits to enter the map, and the score is their mean number.
"""

import importlib.util
import os
import statistics
import sys
from pathlib import Path

EPISODES, EPISODE_SECONDS, STEPS = 10, 1000, 60_000
PACKAGES = "sumo-rl==1.4.5 libsumo==1.28.0 eclipse-sumo==1.28.0"


def intersection(fixed_ts=False):
    import sumo

    os.environ.update(SUMO_HOME=sumo.SUMO_HOME, LIBSUMO_AS_TRACI="1")
    import sumo_rl  # It reads those two variables.

    files = Path(sumo_rl.__file__).parent / "nets/single-intersection/single-intersection"
    return sumo_rl.SumoEnvironment(
        f"{files}.net.xml",
        f"{files}.rou.xml",
        num_seconds=EPISODE_SECONDS,
        single_agent=True,
        fixed_ts=fixed_ts,
        sumo_warnings=False,
    )


def played(act, fixed_ts=False):
    """The mean queue, and the mean return."""
    env, queues, earned = intersection(fixed_ts), [], 0.0
    for seed in range(EPISODES):
        observation, is_over = env.reset(seed=seed)[0], False
        while not is_over:
            observation, reward, _, is_over, info = env.step(act(observation))
            outside = len(env.sumo.simulation.getPendingVehicles())
            queues.append(info["system_total_stopped"] + outside)
            earned += reward
    env.close()
    return statistics.fmean(queues), earned / EPISODES


def run(seeds=(0,)):
    # Workers import this file, and need none of these.
    import repertory
    from benchmarks.scoring import train_and_score
    from benchmarks.tables import header, row

    if not importlib.util.find_spec("sumo_rl"):
        raise SystemExit(f"This needs sumo-rl: {sys.executable} -m pip install {PACKAGES}")

    def inspect(out):
        policy = repertory.load(out)
        return policy.config.collect.workers, *played(policy.act)

    fixed, _ = played(lambda _: None, fixed_ts=True)
    header("Seed", "Workers", "Fixed queue", "Trained queue", "Return", "By `evaluate`", "Seconds")
    for seed in seeds:
        keys = {"env": f"{__file__}:intersection", "steps": STEPS}
        result = train_and_score(None, seed, keys, episodes=EPISODES, then=inspect)
        workers, queue, own_return = result["then"]
        returns = (f"{value:.3f}" for value in (own_return, result["score"]))
        row(seed, workers, f"{fixed:.1f}", f"{queue:.1f}", *returns, f"{result['seconds']:.0f}")
