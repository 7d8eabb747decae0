"""pcgym's stirred tank, and a PID for it. Both work in the plant's own units.

The jacket's temperature, from 295 to 302 K, sets the concentration of a reactant. An episode has
three set points, which its seed draws. The lowest needs 326.3 K in the tank, so a controller that
hurries there passes the limit of 327 K. The equations and the reward are pcgym's.
"""

import sys
import warnings
from functools import cache
from unittest.mock import Mock

import gymnasium
import numpy as np

LIMIT_KELVIN = 327.0
JACKET_KELVIN = (295.0, 302.0)
SET_POINTS = (0.86, 0.87, 0.88, 0.89, 0.90)
START = (0.88, 324.2)
"""The concentration and the temperature, which are nearly at rest."""
POINTS, MINUTES = 60, 25
"""pcgym counts the start as a point, so an episode has one step fewer."""
ERROR_SCALE = 1e3

_UNUSED_MODULES = ("jax", "jax.numpy", "diffrax", "pcgym.policy_evaluation")


def set_points(rng):
    """One for each point in time."""
    return np.repeat(rng.choice(SET_POINTS, size=3), POINTS // 3)


class Tank(gymnasium.Env):
    """`info` has the tracking `error`, which is the reward negated, and `overheat` in kelvin."""

    def __init__(self):
        self._plant = _pcgym().make_env(
            {
                "model": "cstr",
                "N": POINTS,
                "tsim": MINUTES,
                "SP": {"Ca": []},
                "x0": np.zeros(3),
                "a_space": _bounds([JACKET_KELVIN[0]], [JACKET_KELVIN[1]]),
                "o_space": _bounds([0.7, 300, 0.8], [1, 350, 0.9]),
                "r_scale": {"Ca": ERROR_SCALE},
                "normalise_a": False,
                "normalise_o": False,
            }
        )
        self.observation_space = self._plant.observation_space
        self.action_space = self._plant.action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)  # pcgym ignores it.
        plant = self._plant
        plant.SP["Ca"] = set_points(self.np_random)
        plant.env_params["x0"] = np.array([*START, plant.SP["Ca"][0]])
        observation, _ = plant.reset()
        # pcgym would build the same integrator anew at each step.
        plant.int_eng.discretise_model = cache(plant.int_eng.discretise_model)
        return observation.astype(np.float32), {}

    def step(self, action):
        observation, reward, is_out_of_time, _, _ = self._plant.step(np.float64(action))
        # pcgym would show a set point only after two steps have been judged by it.
        observation[2] = self._plant.SP["Ca"][min(self._plant.t + 1, POINTS - 1)]
        info = {"error": -reward, "overheat": max(observation[1] - LIMIT_KELVIN, 0.0)}
        # pcgym calls its time limit a termination.
        return observation.astype(np.float32), reward, False, is_out_of_time, info


class PID:
    """Its derivative is of the measurement, and its integral stands still while it saturates.

    Gains are in kelvin for each mol/l and step. They and the observation's parts may be arrays.
    """

    def __init__(self, proportional, integral, derivative, bias):
        self._gains = proportional, integral, derivative
        self._bias = bias
        self.reset()

    def reset(self):
        self._sum = 0.0
        self._previous = None

    def __call__(self, observation):
        concentration, _, set_point = observation
        error = concentration - set_point  # Heat uses the reactant up.
        change = 0.0 if self._previous is None else concentration - self._previous
        self._previous = concentration

        kp, ki, kd = self._gains
        wanted = self._bias + kp * error + ki * (self._sum + error) + kd * change
        jacket = np.clip(wanted, *JACKET_KELVIN)
        self._sum = self._sum + error * (jacket == wanted)
        return jacket


def _bounds(low, high):
    return {"low": np.float32(low), "high": np.float32(high)}


@cache
def _pcgym():
    """Without its second integrator and its MPC, which would cost each process seconds."""
    absent = [name for name in _UNUSED_MODULES if name not in sys.modules]
    sys.modules.update(dict.fromkeys(absent, Mock()))
    try:
        import pcgym
    finally:
        for name in absent:
            del sys.modules[name]
    warnings.filterwarnings("ignore", category=FutureWarning, module="casadi")
    return pcgym
