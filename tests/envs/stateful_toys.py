"""Environments that hold more than an episode's state."""

import threading

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import SyncVectorEnv

from tests.quirky_toys import Couple, Diary, Staircase, Walk, Weather


class Almanac(Walk):
    """Goes through four years, from the first after a seed. Only its last step tells which."""

    action_space = Box(-1, 1, (1,))
    year = 0

    def reset(self, *, seed=None, options=None):
        self.year = (self.year + 1) % 4 if seed is None else 0
        return super().reset(seed=seed)

    def pay(self, action):
        return float(np.sum(action)) + (self.year if self.taken == self.length else 0)


def almanac_batch(num_envs):
    return SyncVectorEnv([Almanac] * num_envs)


def almanac_game():
    game = Couple("Walk")
    game.own = {agent: Almanac() for agent in game.own}
    return game


class Lottery(Diary):
    """Draws at every step, but so seldom wins that two episodes look the same."""

    def pay(self, action):
        return float(self.np_random.random() < 1e-9)


class Logbook(Weather):
    """Notes the actions that it is given."""

    def __init__(self):
        self.actions = []

    def pay(self, action):
        self.actions.append(action)
        return super().pay(action)


class Dealer(Logbook):
    """Draws a card at each reset, and does not show it."""

    def reset(self, *, seed=None, options=None):
        start = super().reset(seed=seed)
        self.card = self.np_random.random()
        return start


class Locked(Staircase):
    """Cannot be sent through a pipe."""

    def __init__(self):
        self.lock = threading.Lock()
