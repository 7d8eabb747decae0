"""Networks and algorithms such as users write, some with mistakes."""

import dataclasses

import torch
from torch import nn

from repertory.algorithms import a2c
from repertory.extend import StochasticPolicy


class Eye(nn.Module):
    """Has a frozen layer, an unused one, and layers that differ between training and acting."""

    def __init__(self, space, width=16):
        super().__init__()
        self.frozen = nn.Linear(space.shape[0], width).requires_grad_(False)
        self.layers = nn.Sequential(nn.Linear(width, width), nn.BatchNorm1d(width), nn.Dropout(0.1))
        self.unused = nn.Linear(1, 1)

    def forward(self, observation):
        return self.layers(self.frozen(observation))


class Spy(nn.Module):
    def __init__(self, space):
        super().__init__()

    def forward(self, observation):
        self.seen = observation
        return torch.zeros(len(observation["b"][0]), 1)


class TwoHeads(Eye):
    def forward(self, observation):
        return observation, observation


class Broken(Eye):
    def forward(self, observation):
        return self.layers(observation)


class Mute(StochasticPolicy):
    def explore(self, situation):
        return {"move": self.exploit(situation)}


class Hasty(a2c.A2CSettings):
    gamma: float = 0.5


HASTY = dataclasses.replace(a2c.ALGORITHM, settings=Hasty)
MUTE = dataclasses.replace(a2c.ALGORITHM, policy=Mute)


class Critic(nn.Module):
    def __init__(self, states, actions, width=32):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(states + actions, width), nn.ReLU(), nn.Linear(width, 1)
        )

    def forward(self, state, action):
        return self.layers(torch.cat([state, action], dim=1))


class HalfFrozen(nn.Sequential):
    def __init__(self, space):
        super().__init__(nn.Linear(space.shape[0], 4))
        self[0].weight.requires_grad_(False)
