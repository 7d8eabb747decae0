"""Whether a residual improves on a well tuned PID, and never does much worse on the way.

Each of a run's evaluations is compared with the PID on the same seeds, and the loss is given as a
share of what uniformly random actions lose. `best` then plays the PID on 30 fresh seeds.
"""

from functools import partial

import numpy as np

from benchmarks.plants import paired, reactor, tuning
from benchmarks.rows import Result, Row

RESIDUAL = 0.5
STEPS = {"sac": 80_000, "ppo": 700_000}
EVALUATIONS = 20
MOST_LOSS = 0.1


def settings(trials):
    """The keys for the tank and its tuned PID."""
    paired.require("pcgym", "pcgym==0.1.8")
    return {
        "env.id": paired.code("reactor.py:Tank"),
        "controller.id": paired.code("reactor.py:PID"),
        "controller.kwargs": trials.once(tuning.tuned),
    }


def random_error():
    rng = np.random.default_rng(0)
    error, _ = tuning.played(
        lambda: lambda _: rng.uniform(*reactor.JACKET_KELVIN), range(paired.EPISODES)
    )
    return error


def residual(algo, trials):
    keys = settings(trials) | {"algo": algo, "controller.residual": RESIDUAL}
    keys |= {"steps": STEPS[algo], "evaluation.every": STEPS[algo] // EVALUATIONS}
    parts, is_met = [], True
    for seed in trials.seeds:
        run = trials.once(paired.trained, keys, seed)
        pid_error = run["best"]["controller"]["info_sum"]["error"]
        gains = [each["against_controller"]["return"]["mean"] for each in run["evaluations"]]
        loss = -min(gains) / (trials.once(random_error) - pid_error)
        end = run["best"]["against_controller"]["info_sum/error"]
        parts.append(f"worst of {len(gains)}: {loss:.1%}, error {paired.interval(end)}")
        is_met &= loss <= MOST_LOSS and end["mean"] + end["ci95"] < 0
    return Result(f"Against the PID's {pid_error:.3f}: {'; '.join(parts)}", is_met)


ROWS = [
    Row(
        f"residual-{algo}",
        f"A residual on the tank's PID, with {algo.upper()} for {steps:,} steps",
        f"never {MOST_LOSS:.0%} of the way to random, and less error in the end",
        partial(residual, algo),
    )
    for algo, steps in STEPS.items()
]
