"""A return as a categorical distribution over some values, its atoms (Bellemare et al. 2017)."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from repertory.networks.ranks import averaged, learners

_USUAL_HORIZON, _LONGEST_HORIZON = 1e3, 1e6
_UNSET = 1e-6
_DRIFT = 3e-4
"""The most that the bound grows in a gradient step, as a share of itself."""
_FIRST_STEPS = 16
"""Until a critic has had rewards in so many steps, it has no values to lose."""
_HEADROOM = 4.0
"""An outer atom lies this much further out than any return, so that its mass stays small."""
_ROUNDING = 1.01


class Returns(NamedTuple):
    values: Tensor
    mass: Tensor
    """These two are [B, count]."""
    usual: Tensor
    """The return of the batch's second largest reward, were it paid at every step."""
    greatest: Tensor
    """No return of the batch's rewards is larger."""


class Atoms(nn.Module):
    """The support of a distributional critic, which follows the rewards so that none is clipped.

    The inner atoms lie closest together near 0, and span ± `bound`: the return of a minibatch's
    second largest reward, were it paid at every step. The two outer ones move out to ± `reach` for
    a larger reward. Their probabilities shrink by the same factor, which keeps the learned values.
    """

    def __init__(self, count: int, drifts: bool = True) -> None:
        """If it `drifts`, the bound grows with the rewards, slowly enough for a critic."""
        super().__init__()
        evenly = torch.linspace(-1, 1, count)
        self.unit = nn.Buffer(evenly * evenly.abs(), persistent=False)
        self.outer = nn.Buffer((evenly.abs() == 1).float(), persistent=False)
        self._drift, self._first_steps = (_DRIFT, _FIRST_STEPS) if drifts else (0.0, 0)
        # So that the inner atoms alone span the usual returns.
        self._margin = 1 / max(1 - 2 / (count - 1), 0.5) ** 2
        # Parameters, so that a target network follows them and a warm start takes them along.
        self.bound = nn.Parameter(torch.full((1,), _UNSET), requires_grad=False)
        self.reach = nn.Parameter(torch.zeros(()), requires_grad=False)
        self.steps = nn.Parameter(torch.zeros(()), requires_grad=False)

    @property
    def values(self) -> Tensor:
        return self._grid()[0]

    def mean(self, logits: Tensor) -> Tensor:
        """The expected return of logits of [..., count]."""
        atoms, offsets = self._grid()
        return ((logits + offsets).softmax(-1) * atoms).sum(-1)

    def backed_up(self, logits: Tensor, reward: Tensor, discount: Tensor) -> Returns:
        """The distribution of this step's return, from the logits of the next step's."""
        horizon = 1 / (1 - discount).clamp(min=1 / _LONGEST_HORIZON)
        sizes = F.pad(reward.abs() * horizon.amax().clamp(max=_USUAL_HORIZON), (0, 1))
        first, second = sizes.topk(2).values
        own = [torch.where(second > 0, second, first), (reward.abs() * horizon).amax()]
        usual, greatest = averaged(torch.stack(own))
        atoms, offsets = self._grid()
        values = reward[:, None] + discount[:, None] * atoms
        # No learner's greatest is above the sum of them all.
        return Returns(values, (logits + offsets).softmax(-1), usual, greatest * learners())

    def cross_entropy(self, logits: Tensor, returns: Returns) -> Tensor:
        """The loss, [..., B]. Each return is shared between its two nearest atoms."""
        self._follow(returns)
        (atoms, offsets), last = self._grid(), len(self.unit) - 1
        values = returns.values.clamp(atoms[0], atoms[-1])
        unit = (values / self.bound).clamp(-1, 1)
        below = ((unit.abs().sqrt() * unit.sign() + 1) * last / 2).long().clamp(0, last - 1)
        upper = returns.mass * (values - atoms[below]) / (atoms[below + 1] - atoms[below])
        wanted = torch.zeros_like(upper).scatter_add(1, below, returns.mass - upper)
        wanted = wanted.scatter_add(1, below + 1, upper)
        return -(wanted * (logits + offsets).log_softmax(-1)).sum(-1)

    def _follow(self, returns: Returns) -> None:
        self.steps.copy_((self.steps + (returns.usual > 0)).clamp(max=_FIRST_STEPS + 1))
        is_free = (self.steps <= self._first_steps) | (self.bound <= _UNSET)
        wanted = torch.maximum(self._margin * returns.usual, self.bound)
        drifted = torch.minimum(wanted, self.bound * (1 + self._drift))
        self.bound.copy_(torch.where(is_free, wanted, drifted))
        is_beyond = returns.greatest > _ROUNDING * self.bound[0]
        needed = torch.where(is_beyond, _HEADROOM * returns.greatest, 0)
        self.reach.copy_(torch.maximum(self.reach, needed))

    def _grid(self) -> tuple[Tensor, Tensor]:
        """The atoms' values, and what is added to their logits."""
        widths = torch.maximum(self.outer * self.reach, self.bound)
        return self.unit * widths, (self.bound / widths).log()
