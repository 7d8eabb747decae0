"""gym-hil's Panda, which is to lift a cube, with a script in place of the human at its gamepad.

It needs `gym-hil`, and with that a MuJoCo before 3.9.
"""

import os
from unittest import mock

import gymnasium
import numpy as np

os.environ["MUJOCO_GL"] = "disable"

import gym_hil
import mujoco
from gym_hil.wrappers.hil_wrappers import InputsControlWrapper

STEP_SECONDS = 0.1

_STEPS = 100
_STEP_METRES = 0.025
_OPEN, _CLOSE = 0.0, 2.0
_ALIGNED, _AT_CUBE = 0.02, 0.012
_DISAGREEMENT, _PATIENCE, _TAKEOVER_STEPS = 0.6, 2, 5
_TOO_SLOW_STEPS = 25


def alone():
    """The cube lies anywhere on the table, and only lifting it is rewarded."""
    with mock.patch.object(mujoco, "Renderer", create=True):  # It makes one even for states.
        env = gym_hil.make_env(
            "gym_hil/PandaPickCubeBase-v0", reset_delay_seconds=0, random_block_position=True
        )
    return gymnasium.wrappers.TimeLimit(_Seeded(env), _STEPS)


def operated():
    return _ScriptedGamepad(alone())


def operator(observation):
    """Moves over the cube, goes down, grasps it and lifts."""
    *_, grip, x, y, z = observation["agent_pos"]
    offset = observation["environment_state"] - (x, y, z)
    if np.linalg.norm(offset) < (_ALIGNED if grip else _AT_CUBE):
        return np.float32([0, 0, 0.8 if grip else 0, _CLOSE])
    if np.linalg.norm(offset[:2]) > _ALIGNED:
        offset[2] += 0.05
    return np.float32([*np.clip(0.4 * offset / _STEP_METRES, -0.8, 0.8), _OPEN])


class _Seeded(gymnasium.Wrapper):
    """gym-hil places the cube by NumPy's global generator, and has its own key for success."""

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            np.random.seed(seed % 2**32)
        return super().reset(seed=seed)

    def step(self, action):
        *outcome, info = super().step(action)
        return *outcome, info | {"is_success": info["succeed"]}


class _ScriptedGamepad(InputsControlWrapper):
    """Takes over for a while, once the policy has twice in a row done something quite different.

    It also finishes an episode that drags on. gym-hil's own `step` reports all this.
    """

    def __init__(self, env):
        gymnasium.Wrapper.__init__(self, env)
        self.auto_reset = False

    def reset(self, **arguments):
        self._steps = self._doubts = self._steps_left = 0
        self._observation, info = self.env.reset(**arguments)
        return self._observation, info

    def step(self, action):
        self._own = operator(self._observation)
        self._steps_left = max(self._steps_left - 1, 0)
        disagrees = not self._steps_left and np.abs(action - self._own).max() > _DISAGREEMENT
        self._doubts = self._doubts + 1 if disagrees else 0
        self._steps += 1
        if self._doubts == _PATIENCE or self._steps > _TOO_SLOW_STEPS:
            self._steps_left = _TAKEOVER_STEPS
        self._observation, *outcome = super().step(action)
        return self._observation, *outcome

    def get_gamepad_action(self):
        return self._steps_left > 0, self._own, False, False, False
