"""A return as a categorical distribution over some values, its atoms (Bellemare et al. 2017)."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from repertory.networks.ranks import averaged, learners

_USUAL_HORIZON, _LONGEST_HORIZON = 1e3, 1e6
_UNSET = 1e-6
_DRIFT = 3e-4
"""The most that the bound changes in a gradient step, as a share of itself."""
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
    """Likewise, of its largest."""


class Atoms(nn.Module):
    """They lie closest together near 0, and span the returns of the usual rewards: ± `bound`.

    The two outer ones move out to ± `reach` for a larger reward, so that none is clipped. Their
    probabilities shrink by the same factor, which keeps the values that have been learned.
    """

    def __init__(self, count: int, drifts: bool = True) -> None:
        """If it `drifts`, the bound follows the rewards, slowly enough for a critic to keep up."""
        super().__init__()
        evenly = torch.linspace(-1, 1, count)
        self.unit = nn.Buffer(evenly * evenly.abs(), persistent=False)
        self.outer = nn.Buffer((evenly.abs() == 1).float(), persistent=False)
        self._drift = _DRIFT if drifts else 0.0
        # So that the inner atoms alone span the usual returns.
        self._margin = 1 / max(1 - 2 / (count - 1), 0.5) ** 2
        # Parameters, so that a target network follows them and a warm start takes them along.
        self.bound = nn.Parameter(torch.full((1,), _UNSET), requires_grad=False)
        self.reach = nn.Parameter(torch.zeros(()), requires_grad=False)

    @property
    def values(self) -> Tensor:
        return self._grid()[0]

    def mean(self, logits: Tensor) -> Tensor:
        """[..., count] to [...]."""
        atoms, offsets = self._grid()
        return ((logits + offsets).softmax(-1) * atoms).sum(-1)

    def backed_up(self, logits: Tensor, reward: Tensor, discount: Tensor) -> Returns:
        """`logits` are of the next step's return."""
        horizon = 1 / (1 - discount).clamp(min=1 / _LONGEST_HORIZON)
        sizes = F.pad(reward.abs() * horizon.clamp(max=_USUAL_HORIZON), (0, 1))
        first, second = sizes.topk(2).values
        own = [torch.where(second > 0, second, first), (reward.abs() * horizon).amax()]
        usual, greatest = averaged(torch.stack(own))
        atoms, offsets = self._grid()
        values = reward[:, None] + discount[:, None] * atoms
        # No learner's greatest is above the sum of them all.
        return Returns(values, (logits + offsets).softmax(1), usual, greatest * learners())

    def cross_entropy(self, logits: Tensor, returns: Returns) -> Tensor:
        """[..., B]. Each return is shared between its two nearest atoms, which keeps the mean."""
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
        wanted = (self._margin * returns.usual).clamp(min=_UNSET)
        distance = torch.where(returns.usual > 0, (wanted / self.bound).log().clamp(-1, 1), 0)
        drifted = self.bound * (self._drift * distance).exp()
        self.bound.copy_(torch.where(self.bound > _UNSET, drifted, wanted))
        is_beyond = returns.greatest > _ROUNDING * self.bound[0]
        needed = torch.where(is_beyond, _HEADROOM * returns.greatest, 0)
        self.reach.copy_(torch.maximum(self.reach, needed))

    def _grid(self) -> tuple[Tensor, Tensor]:
        """The atoms' values, and what is added to their logits."""
        widths = torch.maximum(self.outer * self.reach, self.bound)
        return self.unit * widths, (self.bound / widths).log()
