"""Tasks with limits, whose best policies are known."""

from pathlib import Path

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv

from tests.games import Nim


def limit_toy(name):
    return f"{Path(__file__)}:{name}"


class Furnaces(gym.Env):
    """Each burner earns price × power and heats by power², where prices take turns.

    Under a limit L on a burner's heat, its best power is proportional to the price, and earns
    sqrt(L × the sum of the squared prices).
    """

    PRICES, STEPS = (1.0, 3.0), 10

    def __init__(self, burners=1, unit=1.0, offset=0.0, readable_power=1.0):
        """Above the `readable_power`, the heat is NaN."""
        self.observation_space = gym.spaces.Box(0, 3, (1,), np.float32)
        self.action_space = gym.spaces.Box(-1, 1, (burners,), np.float32)
        self._unit, self._offset, self._readable_power = unit, offset, readable_power

    @classmethod
    def best_return(cls, *limits):
        squares = cls.STEPS * np.mean(np.square(cls.PRICES))
        return sum(np.sqrt(limit * squares) for limit in limits)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._step = 0
        return self._price(), {}

    def step(self, action):
        reward = float(self._price()[0] * action.sum())
        heat = self._unit * np.square(action, dtype=float) + self._offset
        heat[action > self._readable_power] = np.nan
        self._step += 1
        info = {f"heat{burner}": value for burner, value in enumerate(heat)}
        return self._price(), reward, False, self._step == self.STEPS, info

    def _price(self):
        return np.array([self.PRICES[self._step % 2]], np.float32)


class Counted(gym.Env):
    """A step's `cost` is its observation after it, and is left out where that is odd."""

    observation_space = gym.spaces.Box(0, 9, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._step, self._last = 0, int(self.np_random.integers(3, 8))
        return np.zeros(1, np.float32), {"cost": 100}

    def step(self, action):
        self._step += 1
        info = {"cost": self._step} if self._step % 2 == 0 else {}
        return np.full(1, self._step, np.float32), 1.0, self._step == self._last, False, info


def counted_vector(num_envs=1, mode="SameStep"):
    return gym.vector.SyncVectorEnv([Counted] * num_envs, autoreset_mode=mode)


class SharedChimney(ParallelEnv):
    """Two agents with a furnace each. The game's heat is the mean of theirs."""

    metadata = {}  # noqa: RUF012

    def __init__(self):
        self.possible_agents = ["left", "right"]
        self._furnaces = {agent: Furnaces() for agent in self.possible_agents}

    def observation_space(self, agent):
        return self._furnaces[agent].observation_space

    def action_space(self, agent):
        return self._furnaces[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return self._by_agent(self._furnaces[agent].reset() for agent in self.agents)

    def step(self, actions):
        results = self._by_agent(self._furnaces[a].step(actions[a]) for a in self.agents)
        if any(results[3].values()):
            self.agents = []
        return results

    def _by_agent(self, results):
        columns = zip(*results, strict=True)
        return tuple(dict(zip(self.possible_agents, each, strict=True)) for each in columns)


class TolledNim(Nim):
    """From 8 stones, one at a time. After each move, the player in turn reports a toll of 2."""

    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.stones = 8

    def inform(self):
        self.infos = {agent: {"toll": 2} for agent in self.agents}
        self.mask = np.array([1, 0], np.int8)
