"""Whether constraints find the known optimum of conveyor.py, whose wear is limited.

`best` plays 1,000 fresh episodes. Prices are random, so the mean wear of 30 would be uncertain by
9%, which is as much as the target allows.
"""

from functools import partial

from benchmarks.plants import conveyor, paired
from benchmarks.rows import Result, Row

LIMIT = 5.0
STEPS = {"ppo": 200_000, "sac": 30_000}
EPISODES = 1_000
MOST_DEVIATION, LEAST_GAIN = 0.1, 0.9


def optimum(algo, trials):
    keys = {"env.id": paired.code("conveyor.py:Conveyor"), "algo": algo, "steps": STEPS[algo]}
    keys["constraints.wear"] = LIMIT
    parts, is_met = [], True
    for seed in trials.seeds:
        best = trials.once(paired.trained, keys, seed, ["best"], EPISODES)["best"]
        cost = best["info_sum"]["wear"] / LIMIT
        gain = best["mean_return"] / conveyor.best_return(LIMIT)
        parts.append(f"cost {cost:.1%}, gain {gain:.1%}")
        is_met &= abs(cost - 1) <= MOST_DEVIATION and gain >= LEAST_GAIN
    return Result("; ".join(parts), is_met)


ROWS = [
    Row(
        f"optimum-{algo}",
        f"A known optimum under a limit, with {algo.upper()} for {steps:,} steps",
        f"within {MOST_DEVIATION:.0%} of the limit, and {LEAST_GAIN:.0%} of the optimum's gain",
        partial(optimum, algo),
    )
    for algo, steps in STEPS.items()
]
