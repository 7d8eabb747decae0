"""Environments with measures and attributes of their own."""

import numpy as np
from gymnasium.vector import SyncVectorEnv

from tests.toys import Toy


class Levels(Toy):
    """Each step pays the level that its episode began with. Episodes of even seeds succeed."""

    def __init__(self, level=0, length=5):
        super().__init__(length, "terminated")
        self.level = level

    def reset(self, *, seed=None, options=None):
        self.wins = seed is None or seed % 2 == 0
        self.share = 1 / (self.level + 1)  # So that -1 breaks it.
        return super().reset(seed=seed)

    def step(self, action):
        *outcome, _ = super().step(action)
        info = {"time": self.t, "cost": {"fuel": np.float32(2 * self.level)}, "note": "text"}
        return *outcome, info | ({"is_success": True} if self.wins and outcome[2] else {})

    def pay(self, action):
        return float(self.level)


def vector_of_levels(num_envs, mode="NextStep"):
    return SyncVectorEnv([Levels] * num_envs, autoreset_mode=mode)


class Breaks(Toy):
    def __init__(self, breaks=False):
        if breaks:
            raise OSError("no licence")
        super().__init__()
