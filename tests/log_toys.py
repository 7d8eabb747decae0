"""An environment whose logs need their masks."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete


class Cards(gymnasium.Env):
    """Two cards, which may be played by turns."""

    observation_space, action_space = Box(0, 9, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.turn = 0
        return self.shown()

    def step(self, action):
        self.turn += 1
        observation, info = self.shown()
        return observation, 1.0, self.turn == 4, False, info

    def shown(self):
        return np.float32([self.turn]), {"action_mask": np.arange(2) == self.turn % 2}
