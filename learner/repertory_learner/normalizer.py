"""Running statistics of observations and returns, merged from the blocks' reports."""

import math
import re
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
            name: moments for name, moments in state.items() if rewards or not _is_return(name)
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

    def apply(self, features: Features, prefix: str = "") -> None:
        """In a game, each policy's statistics have a prefix."""
        for name, (_, mean, variance) in self.state.items():
            if name.startswith(prefix) and not _is_return(name):
                features.set_statistics(name[len(prefix) :], mean, np.sqrt(variance + _EPSILON))

    def scaled(self, reward: Tensor, prefix: str = "") -> Tensor:
        """Divides by the deviation of the discounted return (Engstrom et al. 2020)."""
        if prefix + _RETURN not in self.state:
            return reward
        deviation = math.sqrt(self.state[prefix + _RETURN][2, 0] + _EPSILON)
        return (reward / deviation).clamp_(-_REWARD_CLIP, _REWARD_CLIP)


def _is_return(name: str) -> bool:
    return re.fullmatch(rf"(policy\d+/)?{_RETURN}", name) is not None
