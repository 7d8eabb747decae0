"""A network of one's own.

repertory train --env CartPole-v1 --set network.module=examples/network.py:Residual
"""

from torch import nn


class Residual(nn.Module):
    """Maps a batch of observations to [batch, width]. The algorithm adds its heads."""

    def __init__(self, observation_space, width=64):
        super().__init__()
        self.entry = nn.Linear(observation_space.shape[0], width)
        self.block = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU())

    def forward(self, observation):
        x = self.entry(observation)
        return x + self.block(x)
