"""Distributions over actions. They take a network's output, [B, size], and the action mask.

`torch.distributions` would do, but building one costs more than a small network's forward pass.
"""

import math

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from repertory.spaces.actions import Mixed, center_and_radius, choices, is_bounded
from repertory.spaces.leaves import Space

_HALF_LOG_2PI = math.log(2 * math.pi) / 2
_MANY_CHOICES = 256


class ActionScale(nn.Module):
    """Networks work on flat actions in [-1, 1]. Rows and environments have the space's units."""

    def __init__(self, space: Box) -> None:
        super().__init__()
        center, radius = center_and_radius(space)
        self.shape = space.shape
        self.size = center.size
        self.center = nn.Buffer(torch.tensor(center.ravel()).float(), persistent=False)
        self.radius = nn.Buffer(torch.tensor(radius.ravel()).float(), persistent=False)

    @property
    def log_volume(self) -> Tensor:
        """What a log-density loses from [-1, 1] to the space's units."""
        return self.radius.log().sum()

    def to_env(self, unit: Tensor) -> Tensor:
        return torch.addcmul(self.center, unit, self.radius).view(-1, *self.shape)

    def to_unit(self, action: Tensor) -> Tensor:
        return (action.reshape(-1, self.size) - self.center) / self.radius


class Gaussian(nn.Module):
    """Independent normals, whose learned standard deviations do not depend on the observation."""

    def __init__(self, space: Box, deviation: float) -> None:
        super().__init__()
        self.scale = ActionScale(space)
        self.size = self.scale.size
        self.log_deviation = nn.Parameter(torch.full((self.size,), math.log(deviation)))
        self.has_bounds = nn.Buffer(torch.tensor(is_bounded(space).ravel()), persistent=False)

    def mode(self, mean: Tensor, mask: Tensor | None) -> Tensor:
        return self.scale.to_env(mean)

    def sample(self, mean: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        return self.moved(mean, torch.randn_like(mean))

    def moved(self, mean: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Actions for standard normal noise, before any clipping, and their log-probabilities."""
        unit = torch.addcmul(mean, noise, self.log_deviation.exp())
        return self.scale.to_env(unit), self._log_density(noise)

    def log_prob_and_entropy(
        self, mean: Tensor, mask: Tensor | None, action: Tensor
    ) -> tuple[Tensor, Tensor]:
        noise = (self.scale.to_unit(action) - mean) / self.log_deviation.exp()
        entropy = self.log_deviation.sum() + self.size * (0.5 + _HALF_LOG_2PI)
        return self._log_density(noise), entropy.expand(len(mean))

    def overshoot(self, mean: Tensor) -> Tensor:
        """The squared distance from the mean to the nearest action within the bounds, [B]."""
        return torch.where(self.has_bounds, mean.abs() - 1, 0).relu().square().sum(1)

    def _log_density(self, noise: Tensor) -> Tensor:
        constant = self.log_deviation.sum() + self.size * _HALF_LOG_2PI
        return -0.5 * noise.square().sum(1) - constant


class Categorical(nn.Module):
    """A categorical distribution for each element of a Discrete, MultiDiscrete or MultiBinary."""

    def __init__(self, space: Space) -> None:
        super().__init__()
        self.choices = Choices(space)
        self.size = self.choices.size

    def mode(self, logits: Tensor, mask: Tensor | None) -> Tensor:
        """The most likely legal actions."""
        return self._log_probs(logits, mask).argmax(-1)

    def sample(self, logits: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """Draws legal actions, and gives their log-probabilities too."""
        log_probs = self._log_probs(logits, mask)
        if log_probs.shape[-1] > _MANY_CHOICES:  # One random number each, by the inverse CDF.
            sums = log_probs.exp().cumsum_(-1)
            drawn = (1 - torch.rand_like(sums[..., :1])) * sums[..., -1:]
            action = torch.searchsorted(sums, drawn).squeeze(-1)
        else:  # The Gumbel-max trick.
            action = torch.empty_like(log_probs).exponential_().log_().sub_(log_probs).argmin(-1)
        return action, self.choices.chosen(log_probs, action)

    def log_prob_and_entropy(
        self, logits: Tensor, mask: Tensor | None, action: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The actions' log-probabilities and the distributions' entropies, each [B]."""
        log_probs = self._log_probs(logits, mask)
        entropy = -(log_probs.exp() * log_probs).flatten(1).sum(1)
        return self.choices.chosen(log_probs, action), entropy

    def overshoot(self, logits: Tensor) -> Tensor:
        """Zeros, since a choice is never out of bounds."""
        return logits.new_zeros(len(logits))

    def _log_probs(self, logits: Tensor, mask: Tensor | None) -> Tensor:
        return self.choices.legal(self.choices.grid(logits), mask).log_softmax(-1)


class Hybrid(nn.Module):
    """Independent discrete and continuous actions. Outputs and actions have the discrete first."""

    def __init__(self, space: Mixed, deviation: float) -> None:
        super().__init__()
        self.categorical = Categorical(space.choices)
        self.gaussian = Gaussian(space.amounts, deviation)
        self.size = self.categorical.size + self.gaussian.size

    def mode(self, output: Tensor, mask: Tensor | None) -> Tensor:
        logits, mean = self._split(output)
        chosen = self.categorical.mode(logits, mask)
        return torch.cat([chosen.float(), self.gaussian.mode(mean, None)], dim=1)

    def sample(self, output: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        logits, mean = self._split(output)
        chosen, log_prob = self.categorical.sample(logits, mask)
        continuous, log_density = self.gaussian.sample(mean, None)
        return torch.cat([chosen.float(), continuous], dim=1), log_prob + log_density

    def log_prob_and_entropy(
        self, output: Tensor, mask: Tensor | None, action: Tensor
    ) -> tuple[Tensor, Tensor]:
        logits, mean = self._split(output)
        chosen, continuous = self._split(action)
        log_prob, entropy = self.categorical.log_prob_and_entropy(logits, mask, chosen)
        log_density, spread = self.gaussian.log_prob_and_entropy(mean, None, continuous)
        return log_prob + log_density, entropy + spread

    def overshoot(self, output: Tensor) -> Tensor:
        return self.gaussian.overshoot(self._split(output)[1])

    def _split(self, values: Tensor) -> tuple[Tensor, Tensor]:
        return values[:, : -self.gaussian.size], values[:, -self.gaussian.size :]


def distribution_over(space: Space, deviation: float) -> Gaussian | Categorical | Hybrid:
    if isinstance(space, Mixed):
        return Hybrid(space, deviation)
    return Gaussian(space, deviation) if isinstance(space, Box) else Categorical(space)


# Finite, so that a row with no legal choice, such as an episode's last, makes no NaN.
_RULED_OUT = -1e9


class Choices(nn.Module):
    """Arranges a network's `size` outputs by the elements and the options of a discrete action.

    Elements with fewer options than the largest are padded with impossible ones.
    """

    def __init__(self, space: Space) -> None:
        super().__init__()
        counts = choices(space)
        self._is_single = not counts.shape
        self._grid = (-1, *counts.shape, int(counts.max()))
        self.elements = counts.size
        self.size = counts.size * int(counts.max())
        exists = np.arange(counts.max()) < counts[..., None]
        self._is_padded = not exists.all()
        padding = np.where(exists, 0, _RULED_OUT)
        self.padding = nn.Buffer(torch.tensor(padding).float(), persistent=False)
        self.mask_index = nn.Buffer(torch.tensor(exists.cumsum() - 1), persistent=False)

    def grid(self, values: Tensor) -> Tensor:
        """Outputs of [B, size] as [B, *the action's shape, options]."""
        return values if self._is_single else values.reshape(self._grid)

    def legal(self, grid: Tensor, mask: Tensor | None) -> Tensor:
        """The grid, with the lowest of values for the options that the mask rules out."""
        if mask is not None:
            mask = mask[:, self.mask_index] if self._is_padded else mask
            grid = torch.where(self.grid(mask), grid, _RULED_OUT)
        return grid + self.padding if self._is_padded else grid

    def chosen(self, grid: Tensor, action: Tensor) -> Tensor:
        """The grid's values for the action, summed over its elements, [B]."""
        values = grid.gather(-1, action.long().unsqueeze(-1))
        return values.view(-1) if self._is_single else values.flatten(1).sum(1)
