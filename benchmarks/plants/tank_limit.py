"""Whether a policy that keeps the tank under 327 K tracks better than any PID that does.

The run has `constraints: {overheat: 0}`, and acts alone. Its controller, with which it warms up and
is compared, is the PID with the least error among those that never overheat in the scored episodes.
"""

from benchmarks.plants import paired, tank, tuning
from benchmarks.rows import Result, Row

STEPS = 20_000


def tank_limit(trials):
    keys = tank.settings(trials) | {"algo": "sac", "steps": STEPS, "constraints.overheat": 0}
    keys["controller.kwargs"] = trials.once(tuning.detuned, 0, paired.EPISODES)
    parts, is_met = [], True
    for seed in trials.seeds:
        best = trials.once(paired.trained, keys, seed)["best"]
        pid, overheat = best["controller"]["info_sum"], best["info_sum"]["overheat"]
        difference = best["against_controller"]["info_sum/error"]
        parts.append(f"overheat {overheat:.3g}, error {paired.interval(difference)}")
        is_met &= overheat == 0 and difference["mean"] + difference["ci95"] < 0
    against = f"Against the detuned PID's {pid['error']:.3f}, at overheat {pid['overheat']:.3g}"
    return Result(f"{against}: {'; '.join(parts)}", is_met)


ROWS = [
    Row(
        "tank-limit",
        f"The tank under its limit, with SAC for {STEPS:,} steps",
        "never over 327 K, and less error than any PID that keeps that",
        tank_limit,
    )
]
