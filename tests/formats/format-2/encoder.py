"""A network with a frozen layer, which a stored run names."""

from torch import nn


class Frozen(nn.Module):
    def __init__(self, observation_space):
        super().__init__()
        self.fixed = nn.Linear(observation_space.shape[0], 8).requires_grad_(False)
        self.learned = nn.Linear(8, 8)

    def forward(self, observation):
        return self.learned(self.fixed(observation).tanh())
