"""A return as a categorical distribution over fixed values, its atoms (Bellemare et al. 2017)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from repertory.networks.ranks import averaged

_LONGEST_HORIZON = 1000


class Returns(NamedTuple):
    values: Tensor
    mass: Tensor
    """These two are [B, count]."""
    bound: Tensor
    """The return of the batch's largest reward, were it paid at every step."""


class Atoms(nn.Module):
    """They span every return that the rewards so far allow, and lie closest together near 0."""

    def __init__(self, count: int) -> None:
        super().__init__()
        evenly = torch.linspace(-1, 1, count)
        self.unit = nn.Buffer(evenly * evenly.abs(), persistent=False)
        # A parameter, so that a target network follows it and a warm start takes it along.
        self.bound = nn.Parameter(torch.full((1,), 1e-6), requires_grad=False)

    @property
    def values(self) -> Tensor:
        return self.bound * self.unit

    def mean(self, logits: Tensor) -> Tensor:
        """[..., count] to [...]."""
        return (logits.softmax(-1) * self.values).sum(-1)

    def backed_up(self, logits: Tensor, reward: Tensor, discount: Tensor) -> Returns:
        """`logits` are of the next step's return."""
        horizon = 1 / (1 - discount.amax()).clamp(min=1 / _LONGEST_HORIZON)
        values = reward[:, None] + discount[:, None] * self.values
        return Returns(values, logits.softmax(1), averaged(reward.abs().amax() * horizon))

    def cross_entropy(self, logits: Tensor, returns: Returns) -> Tensor:
        """[..., B]. Each return is shared between its two nearest atoms, which keeps the mean."""
        self.bound.copy_(torch.maximum(self.bound, returns.bound))
        unit, last = (returns.values / self.bound).clamp(-1, 1), len(self.unit) - 1
        below = ((unit.abs().sqrt() * unit.sign() + 1) * last / 2).long().clamp(0, last - 1)
        upper = returns.mass * (unit - self.unit[below]) / (self.unit[below + 1] - self.unit[below])
        wanted = torch.zeros_like(upper).scatter_add(1, below, returns.mass - upper)
        return -(wanted.scatter_add(1, below + 1, upper) * logits.log_softmax(-1)).sum(-1)
