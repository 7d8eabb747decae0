"""A vector environment that does not say when it resets."""

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import VectorEnv


class Tally(VectorEnv):
    """It shows an episode's age and the sum of its actions. Copy i is cut off at 3 + i * `spread`.

    `resets` is "same", "next" or "never". `final` is a key of `info` for the last observations.
    """

    single_observation_space, single_action_space = Box(0, 1e4, (2,)), Discrete(2)

    def __init__(self, num_envs, resets, final=None, spread=1, pay=0, weight=0, tensors=False):
        self.num_envs, self.metadata = num_envs, {}
        self.resets, self.final, self.pay, self.weight = resets, final, pay, weight
        self.limit, self.wrap = (
            3 + spread * np.arange(num_envs),
            torch.tensor if tensors else np.array,
        )

    def reset(self, *, seed=None, options=None):
        self.state = np.zeros((self.num_envs, 2), np.float32)
        self.cut = np.zeros(self.num_envs, bool)
        return self.wrap(self.state), {}

    def step(self, actions):
        self.state[:, 0] += 1
        self.state[:, 1] += self.weight * np.asarray(actions)
        reward, info = np.full((self.num_envs, 1), self.pay, np.float32), {}
        if self.resets == "next":
            self.state[self.cut], reward[self.cut] = 0, 0
        self.cut = self.state[:, 0] >= self.limit
        if self.resets == "same" and self.cut.any():
            info = {self.final: self.wrap(self.state)} if self.final else {}
            self.state[self.cut] = 0
        return *map(self.wrap, (self.state, reward, np.zeros_like(self.cut), self.cut)), info
