"""Searches for the tank's best PID, by differential evolution over its three gains and its bias.

The search integrates the tank's equations for all candidates at once. What it finds is then played
on pcgym, which must agree.
"""

import numpy as np

from benchmarks.plants import reactor
from benchmarks.plants.reactor import PID, Tank

TUNING_SEEDS = range(1_000, 1_100)
_RANGES = {
    "proportional": (0, 1_000),
    "integral": (0, 300),
    "derivative": (0, 1_000),
    "bias": reactor.JACKET_KELVIN,
}
_SUBSTEPS = 3


def tuned():
    """The arguments of the PID with the least tracking error, on seeds that are never scored."""
    return _search(TUNING_SEEDS, most_overheat=np.inf)


def detuned(most_overheat, episodes):
    """Those of the best PID whose mean sum of `overheat` is within a limit.

    It is tuned on the very episodes that are scored, so that no PID does better on them.
    """
    return _search(range(episodes), most_overheat)


def played(act, seeds):
    """The mean sums of `error` and `overheat` on pcgym. `act()` makes an episode's controller."""
    tank, sums = Tank(), np.zeros(2)
    for seed in seeds:
        controller, observation, is_over = act(), tank.reset(seed=seed)[0], False
        while not is_over:
            observation, _, _, is_over, info = tank.step(np.atleast_1d(controller(observation)))
            sums += info["error"], info["overheat"]
    return (sums / len(seeds)).tolist()


def _search(seeds, most_overheat):
    from scipy.optimize import differential_evolution  # It comes with pcgym.

    set_points = np.array([reactor.set_points(np.random.default_rng(seed)) for seed in seeds])

    def loss(candidates):
        """Any that keeps the limit is below 0, and so ahead of all that do not."""
        error, overheat = _simulated(PID(*candidates[..., None]), set_points)
        return np.where(overheat <= most_overheat, -1 / error, overheat)

    best = differential_evolution(
        loss,
        list(_RANGES.values()),
        strategy="rand1bin",  # The greedier default can end in a local optimum.
        tol=3e-4,
        seed=0,
        polish=False,
        vectorized=True,
        updating="deferred",
    ).x
    found = _simulated(PID(*best), set_points)
    np.testing.assert_allclose(played(lambda: PID(*best), seeds), found, rtol=1e-2, atol=1e-3)
    return dict(zip(_RANGES, best.tolist(), strict=True))


def _simulated(pid, set_points):
    """As `played`, for each of the PID's sets of gains. `set_points` is [episodes, points]."""
    state = reactor.START
    error = overheat = 0.0
    for set_point in set_points.T[1:]:
        jacket = pid((*state, set_point))
        state = _stepped(np.array(np.broadcast_arrays(*state, jacket)[:2]), jacket)
        error += reactor.ERROR_SCALE * (state[0] - set_point) ** 2
        overheat += np.maximum(state[1] - reactor.LIMIT_KELVIN, 0)
    return error.mean(-1), overheat.mean(-1)


def _stepped(state, jacket):
    """By the classical Runge-Kutta method."""
    dt = reactor.MINUTES / reactor.POINTS / _SUBSTEPS
    for _ in range(_SUBSTEPS):
        k1 = _rates(state, jacket)
        k2 = _rates(state + dt / 2 * k1, jacket)
        k3 = _rates(state + dt / 2 * k2, jacket)
        k4 = _rates(state + dt * k3, jacket)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return state


def _rates(state, jacket):
    """Those of pcgym's `cstr`, with its parameters filled in."""
    concentration, kelvin = state
    reaction = 7.2e10 * np.exp(-8750 / kelvin) * concentration
    heating = (5e4 * reaction + 500 * (jacket - kelvin)) / 239
    return np.array([1 - concentration - reaction, 350 - kelvin + heating])
