"""Lays a network's outputs out by the choices of a Discrete, MultiDiscrete or MultiBinary."""

import numpy as np
import torch
from torch import Tensor, nn

from repertory.spaces.agent import Space, choices

# Finite, so that a row with no legal choice, such as an episode's last, makes no NaN.
_RULED_OUT = -1e9


class Choices(nn.Module):
    """Elements with fewer choices than the largest are padded with impossible ones."""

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
        """[B, size] as [B, *the action's shape, choices]."""
        return values if self._is_single else values.reshape(self._grid)

    def legal(self, grid: Tensor, mask: Tensor | None) -> Tensor:
        """The grid, with the lowest of values for choices that cannot be made."""
        if mask is not None:
            mask = mask[:, self.mask_index] if self._is_padded else mask
            grid = torch.where(self.grid(mask), grid, _RULED_OUT)
        return grid + self.padding if self._is_padded else grid

    def chosen(self, grid: Tensor, action: Tensor) -> Tensor:
        """The values of the action's choices, summed over its elements, [B]."""
        values = grid.gather(-1, action.long().unsqueeze(-1))
        return values.view(-1) if self._is_single else values.flatten(1).sum(1)
