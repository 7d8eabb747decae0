"""The learner's half of prioritised replay (Schaul et al. 2016)."""

import numpy as np
from torch import Tensor

from repertory.config.schema import ReplayConfig
from repertory.errors import RunError
from repertory.experience.rows import Array

# A window that has been learned perfectly is still drawn now and then.
_LEAST_ERROR = 1e-4


def importance_weights(probabilities: bytes, config: ReplayConfig, progress: float) -> Array:
    """Their exponent rises to 1 over the run. Their mean is 1, to keep the loss's scale."""
    exponent = config.importance_exponent + (1 - config.importance_exponent) * progress
    chances = np.frombuffer(probabilities, "<f4").astype(np.float64)
    weights = np.maximum(chances, 1e-30) ** -exponent
    return np.asarray(weights / weights.mean(), np.float32)


def priorities(errors: Tensor | None, config: ReplayConfig) -> Array:
    if errors is None:
        raise RunError("replay.prioritized needs the algorithm's Update to have `errors`.")
    sizes = np.nan_to_num(errors.detach().abs().float().cpu().numpy()) + _LEAST_ERROR
    return np.asarray(sizes**config.priority_exponent, "<f4")
