"""Environments that show samples of awkward spaces, and users' code to export."""

import dataclasses
from copy import deepcopy

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence, Tuple
from pettingzoo import ParallelEnv
from torch import nn

from repertory.algorithms import a2c
from repertory.extend import StochasticPolicy
from repertory.spaces.actions import choices
from repertory.spaces.agent import Spaces

LENGTH = 12

OBSERVATIONS = {
    "vector": Box(-3, 9, (5,)),
    "short": Box(-3, 9, (2,), np.float64),
    "image": Box(0, 255, (7, 6, 3), np.uint8),
    "mixed": Dict(
        arm=Dict(angles=Box(-3, 9, (2, 2), np.float64), ticks=Box(-3, 9, (2,), np.int16)),
        gear=Discrete(4, start=-2),
        pair=Tuple([MultiDiscrete([2, 3], start=[4, 1]), MultiBinary(2)]),
        speed=Box(-3, 9, ()),
    ),
    "gears": Dict(gear=Discrete(4, start=-2), speed=Box(-3, 9, (2,))),
    "listed": Sequence(Dict(gear=Discrete(4, start=-2), speed=Box(-3, 9, (2,)))),
    "with_mask": Dict(board=Box(-3, 9, (3,)), action_mask=MultiBinary(7)),
}
ACTIONS = {
    "lopsided": Box(np.float32([2, -0.5, -np.inf]), np.float32([10, 0.25, 0.5])),
    "bounded": Box(np.float32([2, -0.5]), np.float32([10, 0.25])),
    "doubles": Box(0.1, 0.7, (2, 2), np.float64),
    "whole": Box(-3, 20, (2,), np.int16),
    "choice": Discrete(5, start=-2),
    "choices": MultiDiscrete([3, 4], np.int32, start=[5, -1]),
    "switches": MultiBinary(3),
    "nested": Dict(aim=Box(0.1, 0.7, (2,), np.float64), rest=Tuple([MultiDiscrete([3, 4])])),
}


def seeded(space, seed):
    space = deepcopy(space)
    space.seed(seed)
    return space


def observe(observation_space, action_space, is_masked, rng):
    """An observation and its info. A mask leaves each element of an action a choice."""
    observation, info = observation_space.sample(), {}
    if not isinstance(action_space, Box):
        counts = choices(Spaces.of(observation_space, action_space).action).flat
        mask = np.concatenate([rng.permutation(n) < rng.integers(1, n + 1) for n in counts])
        if isinstance(observation, dict) and "action_mask" in observation:
            observation["action_mask"] = mask.astype(np.int8)
        elif is_masked:
            info["action_mask"] = mask
    return observation, info


class Sampled(gym.Env):
    def __init__(self, sees="vector", does="choice", masked=False):
        self.observation_space, self.action_space = OBSERVATIONS[sees], ACTIONS[does]
        self.masked = masked

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.space = 0, seeded(self.observation_space, seed)
        return observe(self.space, self.action_space, self.masked, self.np_random)

    def step(self, action):
        self.t += 1
        observation, info = observe(self.space, self.action_space, self.masked, self.np_random)
        return observation, 0.0, self.t == LENGTH, False, info


class Crowd(ParallelEnv):
    """`agents` gives what each sees and does. All but the first are absent now and then."""

    metadata = {}  # noqa: RUF012

    def __init__(self, agents):
        self.kinds, self.possible_agents = agents, list(agents)

    def observation_space(self, agent):
        return OBSERVATIONS[self.kinds[agent][0]]

    def action_space(self, agent):
        return ACTIONS[self.kinds[agent][1]]

    def reset(self, seed=None, options=None):
        self.t, self.rng = 0, np.random.default_rng(seed)
        seeds = {agent: int(self.rng.integers(1000)) for agent in self.kinds}
        self.spaces = {a: seeded(self.observation_space(a), seeds[a]) for a in self.kinds}
        return self.show()

    def step(self, actions):
        self.t += 1
        observations, infos = self.show()
        ended = dict.fromkeys(self.kinds, self.t == LENGTH)
        self.agents = [] if self.t == LENGTH else self.agents
        return observations, dict.fromkeys(actions, 0.0), ended, {}, infos

    def show(self):
        self.agents = [a for i, a in enumerate(self.kinds) if not i or self.rng.random() < 0.7]
        seen = {
            a: observe(self.spaces[a], self.action_space(a), True, self.rng) for a in self.agents
        }
        return tuple({agent: pair[i] for agent, pair in seen.items()} for i in range(2))


class Measured(nn.Module):
    """Takes `len` of the batch, works in place, and has layers that act otherwise in training."""

    def __init__(self, space):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(5, 8), nn.BatchNorm1d(8), nn.Dropout(0.5))

    def forward(self, observation):
        return self.layers(observation.view(len(observation), -1).mul_(0.5))


class Branching(Measured):
    def forward(self, observation):
        return observation if observation.sum() > 0 else -observation


class Summing(StochasticPolicy):
    """Acts on the sum of all that it has seen in the episode."""

    scratch_size = 5

    def exploit(self, situation):
        total = situation.scratch.add_(situation.features)
        return super().exploit(dataclasses.replace(situation, features=torch.sin(total)))


SUMMING = dataclasses.replace(a2c.ALGORITHM, policy=Summing)
