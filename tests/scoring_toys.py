"""Tasks on which a careless score would flatter."""

import os
import tempfile

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete


def scoring_toy(name):
    return f"{__file__}:{name}"


class Coin(gymnasium.Env):
    """Three bets on a fair coin, so every policy's mean return is 0."""

    observation_space, action_space = Box(0, 1, (1,), np.float32), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bets = 0
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        self.bets += 1
        reward = self.reward(action)
        return (
            self.np_random.random(1, np.float32),
            reward,
            self.bets == 3,
            False,
            {"loss": -reward},
        )

    def reward(self, action):
        return 1.0 if action == self.np_random.integers(2) else -1.0


class Brittle(Coin):
    """Each step costs 1. Episodes whose seed is a multiple of `every` break at their last step."""

    def __init__(self, every=5):
        self.every, self.breaks = every, False

    def reset(self, *, seed=None, options=None):
        self.breaks = bool(self.every) and seed is not None and seed > 0 and seed % self.every == 0
        return super().reset(seed=seed)

    def reward(self, action):
        return np.nan if self.breaks and self.bets == 3 else -1.0


def brittle_vector(num_envs=1):
    return gymnasium.vector.SyncVectorEnv([Brittle] * num_envs)


class Endless(Coin):
    def step(self, action):
        return np.zeros(1, np.float32), 1.0, False, False, {}


def marathon():
    return gymnasium.wrappers.TimeLimit(Endless(), 30_050)


class Metered(Coin):
    """It pays the length of what it was given."""

    def __init__(self, api_key="", server=""):
        self.length = float(len(api_key) + len(server))

    def reward(self, action):
        return self.length


class Roaming(Coin):
    def __init__(self):
        os.chdir(tempfile.gettempdir())


def logged_in(env, password):
    return env
