"""Environments whose habits could show the learner something that did not happen."""

import argparse
import ctypes
import random

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Sequence, Text
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from pettingzoo import ParallelEnv

STEPS = 3


class Walk(gym.Env):
    """Shows how many steps it has taken, and pays 1 for each."""

    observation_space = Box(0, 1000, (1,))
    action_space = Discrete(2)
    length = STEPS

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.taken = 0
        return self.show(), self.report()

    def step(self, action):
        self.taken += 1
        reward = self.pay(action)
        return self.show(), reward, self.taken >= self.length, False, self.report()

    def show(self):
        return np.float32([self.taken])

    def pay(self, action):
        return 1.0

    def report(self):
        return {}


def batch_of(num_envs, name, mode="NextStep", is_async=False, **kwargs):
    kind = AsyncVectorEnv if is_async else SyncVectorEnv
    return kind([lambda: globals()[name](**kwargs)] * num_envs, autoreset_mode=mode)


class Couple(ParallelEnv):
    """Two agents, each with an environment of its own."""

    metadata = {}  # noqa: RUF012
    possible_agents = ("one", "two")

    def __init__(self, name, **kwargs):
        self.own = {agent: globals()[name](**kwargs) for agent in self.possible_agents}

    def observation_space(self, agent):
        return self.own[agent].observation_space

    def action_space(self, agent):
        return self.own[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.own)
        return self.by_agent([env.reset(seed=seed) for env in self.own.values()])

    def step(self, actions):
        return self.by_agent([env.step(actions[agent]) for agent, env in self.own.items()])

    def by_agent(self, results):
        return tuple(dict(zip(self.agents, x, strict=True)) for x in zip(*results, strict=True))


def standardized(what):
    scale = {"observations": gym.wrappers.NormalizeObservation}.get(what)
    return (scale or gym.wrappers.NormalizeReward)(Walk())


def standardized_batch():
    return gym.wrappers.vector.NormalizeReward(batch_of(2, "Walk"))


def frozen():
    env = standardized("observations")
    env.update_running_mean = False
    return env


class Shell(Walk):
    """Keeps a wrapped environment under a name of its own."""

    def __init__(self):
        self.plant = standardized("rewards")


class Overdrive(Walk):
    """At its last step, action 1 pays 1.2 in place of 1, and breaks it with some `chance`."""

    def __init__(self, fault="nan", chance=0.4):
        self.fault, self.chance = fault, chance

    def pay(self, action):
        if self.taken < STEPS or not action:
            return float(self.taken == STEPS)
        if self.np_random.random() >= self.chance:
            return 1.2
        if self.fault == "segfault":
            ctypes.string_at(0)
        if self.fault == "raise":
            raise OverflowError("the turbine has burst")
        return np.nan


class Numbered(Walk):
    """Shows its `copy_index`, and fails at action 1."""

    def __init__(self, copy_index, fault="raise"):
        self.index, self.fault = copy_index, fault

    def show(self):
        return np.float32([self.index])

    def pay(self, action):
        if action and self.fault == "segfault":
            ctypes.string_at(0)
        return np.nan if action else 0.0


_shared = {"taken": 0, "copies": 0}


class OneWorld(Walk):
    """All copies in a process count their steps together. A second copy may be worse than that."""

    taken = property(lambda _: _shared["taken"], lambda _, taken: _shared.update(taken=taken))

    def __init__(self, second=None):
        _shared["copies"] += 1
        if second == "segfault" and _shared["copies"] > 1:
            ctypes.string_at(0)

    def close(self):
        _shared["copies"] -= 1


_GENERATORS = np.random.default_rng(0), np.random.RandomState(0), random.Random(0), random


class Tombola(Walk):
    """Shows a draw from each of the module's generators."""

    observation_space = Box(0, 1, (len(_GENERATORS),), np.float64)

    def show(self):
        return np.array([generator.random() for generator in _GENERATORS])


class Weather(Walk):
    """Its simulator starts from the last seed that it was given, and always on a calm day."""

    last_seed = 0

    def reset(self, *, seed=None, options=None):
        self.last_seed = self.last_seed if seed is None else seed
        self.wind = np.random.default_rng(self.last_seed)
        return super().reset(seed=seed)

    def pay(self, action):
        return self.wind.random()


class Diary(Walk):
    """Draws its rewards as Gymnasium recommends, and notes the seeds that it is given."""

    def __init__(self):
        self.seeds = []

    def reset(self, *, seed=None, options=None):
        self.seeds.append(seed)
        return super().reset(seed=seed)

    def pay(self, action):
        return self.np_random.random()


class Curfew(Walk):
    """From step `start` on, a mask forbids action 1."""

    def __init__(self, start, mask=(1, 0)):
        self.start, self.length, self.mask = start, start + 5, np.array(mask, float)

    def report(self):
        return {"action_mask": self.mask} if self.taken >= self.start else {}


class Stray(Walk):
    """Its field `odd` is sound at first, and holds `value` at the second step."""

    SPACES = {  # noqa: RUF012
        "byte": (Box(0, 255, (2,), np.uint8), [0, 255]),
        "flag": (Box(0, 1, (1,), np.bool_), [1]),
        "category": (Discrete(3, start=1), 3),
        "categories": (MultiDiscrete([2, 3]), [1, 2]),
        "list": (Sequence(Discrete(3)), [0, 2]),
        "floats": (Box(0, 1, (2,)), [0.5, 0.5]),
        "text": (Text(9), "go left"),
        "labels": (Sequence(Dict(size=Discrete(2), label=Text(9))), [{"size": 1, "label": "box"}]),
        "action_mask": (Box(-np.inf, 1, (2,)), [1, 1]),
    }

    def __init__(self, kind, value):
        (space, self.sound), self.value = self.SPACES[kind], value
        self.key = kind if kind == "action_mask" else "odd"
        self.observation_space = Dict({"time": Walk.observation_space, self.key: space})

    def show(self):
        return {"time": super().show(), self.key: self.value if self.taken == 2 else self.sound}


class Errand(Walk):
    """Each of its long episodes has one of `count` missions."""

    observation_space = Dict(time=Walk.observation_space, mission=Text(9))
    length = 500

    def __init__(self, count):
        self.count = count

    def show(self):
        if not self.taken:
            self.mission = f"door {self.np_random.integers(self.count)}"
        return {"time": super().show(), "mission": self.mission}


class Wrapped(Walk):
    """Reports numbers in arrays."""

    def report(self):
        return {"is_success": np.array([True]), "taken": np.array(self.taken), "pair": np.ones(2)}


class Staircase(Walk):
    """Shows its floor, which only a method changes."""

    _floor = 0

    @property
    def floor(self):
        return self._floor

    def go_to(self, floor):
        self._floor = floor

    def show(self):
        return np.float32([self.floor])


class Scripted(Walk):
    def __init__(self):
        parser = argparse.ArgumentParser()
        parser.add_argument("--length", type=int, default=7)
        self.length = parser.parse_args().length


def limited():
    return gym.wrappers.TimeLimit(Walk(), 50_000)
