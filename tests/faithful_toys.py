"""Tasks that are only solved if the loss sees their numbers as they are."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Signal(gym.Env):
    """Each of four steps shows `offset` or `offset + gap`, and pays `pay` for saying which."""

    action_space = spaces.Discrete(2)

    def __init__(self, offset=0.0, gap=1.0, dtype="float64", pay=1.0):
        self.offset, self.gap, self.pay = offset, gap, pay
        self.observation_space = spaces.Box(-(2**62), 2**62, (1,), np.dtype(dtype))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.show(), {}

    def step(self, action):
        reward, self.t = self.pay * float(action == self.is_high), self.t + 1
        return self.show(), reward, self.t == 4, False, {}

    def show(self):
        self.is_high = int(self.np_random.integers(2))
        return np.array([self.offset + self.gap * self.is_high], self.observation_space.dtype)


class Harvest(gym.Env):
    """Only the last of 300 steps pays: 2, or in every third episode 50."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)
    seasons = 0

    def reset(self, *, seed=None, options=None):
        self.t, self.seasons = 0, self.seasons + 1
        return 0, {}

    def step(self, action):
        self.t += 1
        crop = 50.0 if self.seasons % 3 == 0 else 2.0
        return 0, crop * (self.t == 300), self.t == 300, False, {}


class Prices(gym.Env):
    """It lists one to three prices, evenly spread over `middle` ± 10."""

    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, middle=500.0, dtype="float32"):
        self.middle, self.dtype = middle, np.dtype(dtype)
        self.observation_space = spaces.Sequence(spaces.Box(0, 2 * middle, (1,), self.dtype))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show(), {}

    def step(self, action):
        return self.show(), 0.0, False, self.np_random.random() < 0.1, {}

    def show(self):
        offsets = self.np_random.uniform(-10, 10, (self.np_random.integers(1, 4), 1))
        return tuple((self.middle + offsets).astype(self.dtype))


class Carousel(gym.Env):
    """Each episode of seven steps goes round five places, and then starts on a second lap."""

    observation_space, action_space = spaces.Discrete(5), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return 0, {}

    def step(self, action):
        self.t += 1
        return self.t % 5, 0.0, self.t == 7, False, {}


class Courier(gym.Env):
    """A point within 0.3 of the goal earns 1. From step `free_steps` on, `info` has a toll."""

    action_space = spaces.Box(-1, 1, (1,))
    observation_space = spaces.Dict(achieved_goal=action_space, desired_goal=action_space)

    def __init__(self, free_steps=10**9):
        self.free_steps = free_steps

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return {"achieved_goal": np.zeros(1, np.float32), "desired_goal": self.goal}, {}

    def step(self, action):
        self.free_steps -= 1
        info = {"toll": 0.25} if self.free_steps < 0 else {}
        seen = {"achieved_goal": np.float32(action), "desired_goal": self.goal}
        ends = self.np_random.random() < 0.2
        return seen, float(self.compute_reward(action, self.goal, info)), False, ends, info

    def compute_reward(self, achieved, desired, info):
        return float(np.abs(achieved - desired).max() < 0.3) - info.get("toll", 0)
