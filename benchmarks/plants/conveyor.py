"""A task whose best policy under a limit is known."""

import math

import gymnasium as gym
import numpy as np

STEPS, STEPS_AT_A_PRICE = 50, 10
LOWEST_PRICE, HIGHEST_PRICE = 0.5, 1.5


class Conveyor(gym.Env):
    """The action changes a belt's speed. A step earns price × speed, and wears it by speed²."""

    observation_space = gym.spaces.Box(-2, 2, (2,), np.float32)
    action_space = gym.spaces.Box(-1, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._step, self._speed = 0, 0.0
        return self._observe(), {}

    def step(self, action):
        self._speed = min(max(self._speed + 0.5 * float(action[0]), -1.0), 1.0)
        reward = self._price * self._speed
        self._step += 1
        return self._observe(), reward, False, self._step == STEPS, {"wear": self._speed**2}

    def _observe(self):
        if self._step % STEPS_AT_A_PRICE == 0:
            self._price = self.np_random.uniform(LOWEST_PRICE, HIGHEST_PRICE)
        return np.array([self._speed, self._price], np.float32)


def best_return(limit):
    """By Cauchy-Schwarz, the best speed is proportional to the price. Doing nothing earns 0.

    Up to a limit of 6, one step can reach that speed.
    """
    mean_square = (HIGHEST_PRICE**3 - LOWEST_PRICE**3) / (3 * (HIGHEST_PRICE - LOWEST_PRICE))
    return math.sqrt(limit * STEPS * mean_square)
