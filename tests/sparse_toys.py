"""Tiny tasks whose optima are known, and which each need one method."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from tests.toys import Toy


class Bits(gym.Env):
    """Flip 12 bits into a goal's, one at a step (Andrychowicz et al. 2017). It pays 1 for that."""

    action_space = spaces.Discrete(12)
    observation_space = spaces.Dict(
        dict.fromkeys(["achieved_goal", "desired_goal"], spaces.MultiBinary(12))
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits, self.t = np.zeros(12, np.int8), 0
        self.goal = self.np_random.permutation(np.int8([1, 0] * 6))
        return self.show(), {}

    def step(self, action):
        self.bits[action], self.t = 1 - self.bits[action], self.t + 1
        reward = float(self.compute_reward(self.bits, self.goal, {}))
        return self.show(), reward, bool(reward), self.t == 8, {}

    def show(self):
        return {"achieved_goal": self.bits.copy(), "desired_goal": self.goal}

    def compute_reward(self, achieved, desired, info):
        return (achieved == desired).all(-1).astype(float)

    compute_terminated = compute_reward


class Lock(gym.Env):
    """Ten digits in a row open it, and pay 1. A wrong one ends the episode."""

    CODE = (2, 0, 3, 1, 1, 3, 0, 2, 3, 1)
    observation_space = spaces.Discrete(11)
    action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return 0, {}

    def step(self, action):
        self.t += (is_right := int(action == self.CODE[self.t]))
        return self.t, float(self.t == 10), self.t == 10 or not is_right, False, {}


class Secret(Toy):
    """It pays what `truth` says, of which `seen` gives no hint."""

    observation_space = spaces.Dict(seen=Toy.observation_space, truth=Toy.observation_space)

    def __init__(self):
        super().__init__(1, "terminated")

    def observe(self):
        self.truth = float(self.np_random.integers(2))
        return {"seen": np.ones(1, np.float32), "truth": np.float32([self.truth])}

    def pay(self, action):
        return self.truth
