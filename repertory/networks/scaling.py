"""What the normaliser's statistics make of observations."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

from repertory.config.schema import Config
from repertory.experience.rows import FLOAT32_MAX, Array

_USUAL = 10.0
"""The size up to which a normalised number is left as it is."""
_LARGEST = 1e30

_FLOAT32_NOISE, _FLOAT64_NOISE = 1e-6, 1e-12
"""A deviation below this share of the mean is only rounding."""

REVISION_1_EPSILON = 1e-8


@dataclass(frozen=True)
class Scaling:
    deviations: tuple[float, ...] = (1.0, 1.0)
    clip: float | None = None
    revision: int = 2

    @classmethod
    def of(cls, config: Config) -> Self:
        keys = config.normalize
        return cls(tuple(keys.deviations), keys.observation_clip, config.revision)

    def divisor(self, mean: Array, variance: Array, is_wide: bool) -> Array:
        """What each feature is divided by. One that has been constant is only centred."""
        if self.revision == 1:
            deviation, noise = np.sqrt(variance + REVISION_1_EPSILON), np.zeros_like(mean)
        else:
            deviation = np.sqrt(variance)
            noise = (_FLOAT64_NOISE if is_wide else _FLOAT32_NOISE) * np.abs(mean)
        is_constant = deviation <= noise + _FLOAT64_NOISE
        least, greatest = self.deviations
        divisor = np.where(is_constant, 1, deviation / deviation.clip(least, greatest))
        return np.minimum(divisor, FLOAT32_MAX)

    def bounded(self, z: Tensor) -> Tensor:
        """Overwrites `z`. Unless they are clipped, outliers grow as a logarithm, and stay apart."""
        if self.clip:
            return z.clamp_(-self.clip, self.clip)
        usual = z.clamp(-_USUAL, _USUAL)
        times_usual = z.abs_().div_(_USUAL).clamp_(1.0, _LARGEST)  # ONNX needs bounds of one type.
        return times_usual.log_().add_(1).mul_(usual)
