"""Encodes a list of items so that their order does not matter (Deep Sets, Zaheer et al. 2017)."""

import torch
from torch import Tensor, nn


class SetEncoder(nn.Module):
    """Puts each item through one MLP, and gives the results' maximum and mean, and their number.

    It maps [B, limit * (1 + features)], where a 1 marks each item that is there, to [B, size].
    """

    def __init__(self, limit: int, inputs: int, hidden: int) -> None:
        super().__init__()
        self._shape = (-1, limit, inputs // limit)
        self.size = 2 * hidden + 1
        # It ends in a ReLU, so that no item is below the zeros of an empty place.
        self.item = nn.Sequential(
            nn.Linear(inputs // limit - 1, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU()
        )

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(self._shape)
        is_there = rows[..., :1]
        items, count = self.item(rows[..., 1:]) * is_there, is_there.sum(1)
        return torch.cat([items.amax(1), items.sum(1) / count.clamp(min=1), count.log1p()], dim=1)
