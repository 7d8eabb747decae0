"""Turns raw observations of any space into flat floats."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import torch
from gymnasium.spaces import Box, MultiBinary
from torch import Tensor, nn

from repertory.accelerate.packing import overwrite
from repertory.experience.rows import Array
from repertory.networks.scaling import REVISION_1_EPSILON, Scaling
from repertory.spaces.actions import center_and_radius, choices, first_choices
from repertory.spaces.agent import CONTEXT, Spaces
from repertory.spaces.hidden import only, without
from repertory.spaces.leaves import ControllerAction, Items, Leaf

_SCALING = Scaling()

Writes = list[tuple[Tensor, Array]]
"""Buffers, each with the values to `overwrite` it with."""


class Features(nn.Module):
    """Maps leaves of shape [B, ...] to [B, size] each. It holds the normaliser's statistics."""

    def __init__(
        self,
        spaces: Spaces,
        normalize: bool,
        critic_only: Sequence[str] = (),
        scaling: Scaling = _SCALING,
    ) -> None:
        super().__init__()
        alike = partial(Features, normalize=normalize, scaling=scaling)
        self.critic_only = alike(only(spaces, critic_only)) if critic_only else None
        self.spaces = spaces = without(spaces, critic_only)
        used = scaling if normalize else None
        self._by_name = {leaf.name: _encoder(leaf, used, leaf.is_wide) for leaf in spaces.leaves}
        self.encoders = nn.ModuleList(self._by_name.values())
        self.sizes: dict[str, int] = {name: e.size for name, e in self._by_name.items()}
        self.context = alike(spaces.context) if spaces.context else None

    def forward(self, observations: Mapping[str, Tensor]) -> dict[str, Tensor]:
        leaves = {}
        for name, encoder in self._by_name.items():
            leaf = observations[name]
            leaves[name] = encoder.forward(leaf if leaf.ndim == 2 else leaf.reshape(len(leaf), -1))
        return leaves

    @property
    def critic_only_size(self) -> int:
        return sum(self.critic_only.sizes.values()) if self.critic_only else 0

    def writes_for(self, name: str, mean: Array, variance: Array) -> Writes:
        """What gives a leaf these statistics. Those of one frame serve a whole stack."""
        if self.context and name.startswith(CONTEXT):
            return self.context.writes_for(name.removeprefix(CONTEXT), mean, variance)
        if self.critic_only and name in self.critic_only.sizes:
            return self.critic_only.writes_for(name, mean, variance)
        encoder = self._by_name[name]
        assert isinstance(encoder, Standardized | Listed)
        return encoder.writes_for(mean, variance)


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
    def __init__(self, size: int, scaling: Scaling, is_wide: bool) -> None:
        """If it `is_wide`, it centres in float64, or a large offset would round changes away."""
        super().__init__()
        self.size = size
        self._scaling, self._is_wide = scaling, is_wide
        self._dtype = torch.float64 if is_wide and scaling.revision > 1 else torch.float32
        self.mean = nn.Buffer(torch.zeros(size, dtype=self._dtype))
        self.deviation = nn.Buffer(torch.ones(size))

    def forward(self, x: Tensor) -> Tensor:
        centred = (x.to(self._dtype) - self.mean).float()
        return self._scaling.bounded(centred.div_(self.deviation))

    def writes_for(self, mean: Array, variance: Array) -> Writes:
        return self.writes_of_map(mean, self._scaling.divisor(mean, variance, self._is_wide))

    def writes_of_map(self, mean: Array, divisor: Array) -> Writes:
        by_frame = (-1, len(mean))
        return [(self.mean.view(by_frame), mean), (self.deviation.view(by_frame), divisor)]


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

    def __init__(self, space: Items, scaling: Scaling | None) -> None:
        super().__init__()
        self._row, self._scaling = 1 + space.width, scaling
        self._parts = [
            (space.columns[leaf.name], _encoder(leaf, scaling, is_wide=False))
            for leaf in space.leaves
        ]
        self.encoders = nn.ModuleList(encoder for _, encoder in self._parts)
        self.size: int = space.limit * (1 + sum(encoder.size for _, encoder in self._parts))

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, self._row)
        parts = [
            encoder.forward(rows[:, columns]) * rows[:, :1] for columns, encoder in self._parts
        ]
        return torch.cat([rows[:, :1], *parts], dim=1).reshape(-1, self.size)

    def writes_for(self, mean: Array, variance: Array) -> Writes:
        """Pools those of the places in the list. An empty place adds only zeros to their sums."""
        scaling = self._scaling
        assert scaling is not None
        if scaling.revision == 1:  # It pools the places' divisors, and not their deviations.
            variance = scaling.divisor(mean, variance, is_wide=False) ** 2
        sums = mean.reshape(-1, self._row).sum(0)
        squares = (mean**2 + variance).reshape(-1, self._row).sum(0)
        if not (items := sums[0]):
            return []
        mean = sums / items
        variance = np.maximum(squares / items - mean**2, 0)
        if scaling.revision == 1:
            divisor = np.sqrt(np.maximum(variance, REVISION_1_EPSILON))
        else:
            divisor = scaling.divisor(mean, variance, is_wide=False)
        writes: Writes = []
        for columns, encoder in self._parts:
            if isinstance(encoder, Standardized):
                writes += encoder.writes_of_map(mean[columns], divisor[columns])
        return writes


def _encoder(
    leaf: Leaf, scaling: Scaling | None, is_wide: bool
) -> Scaled | Standardized | OneHot | Listed:
    """Without `scaling`, nothing is normalised."""
    space, size = leaf.space, int(np.prod(leaf.field.shape))
    if isinstance(space, Items):
        return Listed(space, scaling)
    if not isinstance(space, Box | MultiBinary):
        return OneHot(choices(space).ravel(), first_choices(space).ravel())
    if isinstance(space, ControllerAction):
        fixed = Standardized(size, _SCALING, is_wide=False)
        overwrite(fixed.writes_of_map(*(part.ravel() for part in center_and_radius(space))))
        return fixed
    if scaling and leaf.is_normalized:
        return Standardized(size, scaling, is_wide)
    if isinstance(space, Box) and leaf.is_pixels:
        return Scaled(size, 1 / int(space.high.max(initial=1)))
    return Scaled(size, 1)
