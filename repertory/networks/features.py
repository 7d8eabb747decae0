"""Turns raw observations of any space into flat floats."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from gymnasium.spaces import Box, MultiBinary
from torch import Tensor, nn

from repertory.experience.rows import Array
from repertory.spaces.actions import choices, first_choices
from repertory.spaces.agent import CONTEXT, Spaces
from repertory.spaces.hidden import only, without
from repertory.spaces.leaves import Items, Leaf

_CLIP = 10.0
_LEAST_VARIANCE = 1e-8


class Features(nn.Module):
    """Maps leaves of shape [B, ...] to [B, size] each. It holds the normaliser's statistics."""

    def __init__(self, spaces: Spaces, normalize: bool, critic_only: Sequence[str] = ()) -> None:
        super().__init__()
        self.critic_only = Features(only(spaces, critic_only), normalize) if critic_only else None
        self.spaces = spaces = without(spaces, critic_only)
        self._by_name = {leaf.name: _encoder(leaf, normalize) for leaf in spaces.leaves}
        self.encoders = nn.ModuleList(self._by_name.values())
        self.sizes: dict[str, int] = {name: e.size for name, e in self._by_name.items()}
        self.context = Features(spaces.context, normalize) if spaces.context else None

    def forward(self, observations: Mapping[str, Tensor]) -> dict[str, Tensor]:
        leaves = {}
        for name, encoder in self._by_name.items():
            leaf = observations[name]
            leaves[name] = encoder.forward(leaf if leaf.ndim == 2 else leaf.reshape(len(leaf), -1))
        return leaves

    @property
    def critic_only_size(self) -> int:
        return sum(self.critic_only.sizes.values()) if self.critic_only else 0

    def set_statistics(self, name: str, mean: Array, deviation: Array) -> None:
        """Those of one frame serve a whole stack."""
        if self.context and name.startswith(CONTEXT):
            self.context.set_statistics(name.removeprefix(CONTEXT), mean, deviation)
            return
        if self.critic_only and name in self.critic_only.sizes:
            self.critic_only.set_statistics(name, mean, deviation)
            return
        encoder = self._by_name[name]
        assert isinstance(encoder, Standardized | Listed)
        encoder.set_statistics(mean, deviation)


class Scaled(nn.Module):
    def __init__(self, size: int, scale: float) -> None:
        super().__init__()
        self.size = size
        self._scale = scale

    def forward(self, x: Tensor) -> Tensor:
        if self._scale == 1:
            return x.float()
        # In place only on a copy: an item's bytes come as floats.
        return x * self._scale if x.is_floating_point() else x.float().mul_(self._scale)


class Standardized(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.mean = nn.Buffer(torch.zeros(size))
        self.deviation = nn.Buffer(torch.ones(size))

    def forward(self, x: Tensor) -> Tensor:
        return (x.float() - self.mean).div_(self.deviation).clamp_(-_CLIP, _CLIP)

    def set_statistics(self, mean: Array, deviation: Array) -> None:
        self.mean.view(-1, len(mean)).copy_(torch.from_numpy(mean))
        self.deviation.view(-1, len(mean)).copy_(torch.from_numpy(deviation))


class OneHot(nn.Module):
    """Compares each element with each of the values that it can take."""

    def __init__(self, counts: Array, starts: Array) -> None:
        super().__init__()
        element = np.repeat(np.arange(counts.size), counts)
        value = np.concatenate([np.arange(n) for n in counts]) + starts[element].astype(np.int64)
        self.size = len(value)
        self.element = nn.Buffer(torch.from_numpy(element), persistent=False)
        self.value = nn.Buffer(torch.from_numpy(value), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return (x.long()[:, self.element] == self.value).float()


class Listed(nn.Module):
    """Encodes all the items of a list alike. Each keeps the flag that says that it is there."""

    def __init__(self, space: Items, normalize: bool) -> None:
        super().__init__()
        self._row = 1 + space.width
        self._parts = [(space.columns[x.name], _encoder(x, normalize)) for x in space.leaves]
        self.encoders = nn.ModuleList(encoder for _, encoder in self._parts)
        self.size: int = space.limit * (1 + sum(encoder.size for _, encoder in self._parts))

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, self._row)
        parts = [
            encoder.forward(rows[:, columns]) * rows[:, :1] for columns, encoder in self._parts
        ]
        return torch.cat([rows[:, :1], *parts], dim=1).reshape(-1, self.size)

    def set_statistics(self, mean: Array, deviation: Array) -> None:
        """Pools those of the places in the list. An empty place adds only zeros to their sums."""
        sums = mean.reshape(-1, self._row).sum(0)
        squares = (mean**2 + deviation**2).reshape(-1, self._row).sum(0)
        if items := sums[0]:
            mean = sums / items
            deviation = np.sqrt(np.maximum(squares / items - mean**2, _LEAST_VARIANCE))
            for columns, encoder in self._parts:
                if isinstance(encoder, Standardized):
                    encoder.set_statistics(mean[columns], deviation[columns])


def _encoder(leaf: Leaf, normalize: bool) -> Scaled | Standardized | OneHot | Listed:
    space, size = leaf.space, int(np.prod(leaf.field.shape))
    if isinstance(space, Items):
        return Listed(space, normalize)
    if not isinstance(space, Box | MultiBinary):
        return OneHot(choices(space).ravel(), first_choices(space).ravel())
    if normalize and leaf.is_normalized:
        return Standardized(size)
    if isinstance(space, Box) and leaf.is_pixels:
        return Scaled(size, 1 / int(space.high.max(initial=1)))
    return Scaled(size, 1)
