"""Running statistics of observations and returns, merged from the blocks' reports."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from torch import Tensor

from repertory.networks.features import Features
from repertory.rows import Array
from repertory.v1.experience_pb2 import Report

_RETURN = "return"
_EPSILON = 1e-8
_REWARD_CLIP = 10.0


class Normalizer:
    def __init__(self) -> None:
        self.state: dict[str, Array] = {}
        """For each field, [count, mean, variance] of each of its elements."""

    def adopt(self, state: Mapping[str, Array], rewards: bool) -> None:
        """Goes on from other statistics. Those of the return count only with `rewards`."""
        self.state = {
            name: moments for name, moments in state.items() if rewards or name != _RETURN
        }

    def merge(self, reports: Iterable[Report]) -> None:
        """The parallel update of Chan et al. 1979."""
        for report in reports:
            for name, moments in report.moments.items():
                new_mean, new_variance = (
                    np.frombuffer(moments.mean),
                    np.frombuffer(moments.variance),
                )
                count, mean, variance = self.state.get(name, np.zeros((3, len(new_mean))))
                total = count + report.steps
                share, shift = report.steps / total, new_mean - mean
                variance = (1 - share) * (variance + share * shift**2) + share * new_variance
                self.state[name] = np.stack([total, mean + share * shift, variance])

    def apply(self, features: Features) -> None:
        for name, (_, mean, variance) in self.state.items():
            if name != _RETURN:
                features.set_statistics(name, mean, np.sqrt(variance + _EPSILON))

    def scaled(self, reward: Tensor) -> Tensor:
        """Divides by the deviation of the discounted return (Engstrom et al. 2020)."""
        if _RETURN not in self.state:
            return reward
        deviation = math.sqrt(self.state[_RETURN][2, 0] + _EPSILON)
        return (reward / deviation).clamp_(-_REWARD_CLIP, _REWARD_CLIP)
