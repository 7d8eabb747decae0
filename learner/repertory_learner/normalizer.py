"""Running statistics of observations and returns, merged from the blocks' reports."""

import logging
import re
from collections.abc import Iterable, Mapping

import numpy as np
from torch import Tensor

from repertory.experience.reports import decoded
from repertory.experience.rows import FLOAT32_MAX, Array
from repertory.networks.features import Features
from repertory.networks.scaling import Scaling
from repertory.v1.experience_pb2 import Report

log = logging.getLogger(__name__)

_RETURN = "return"


class Normalizer:
    def __init__(
        self, sizes: Mapping[str, int] | None = None, scaling: Scaling | None = None
    ) -> None:
        """With `sizes`, only moments of these names and sizes count."""
        self._sizes = sizes
        self._scaling = scaling or Scaling()
        self._has_warned = False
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
            for name, moments in report.moments.items() if report.steps else ():
                if (new := decoded(moments)) is None or not self._fits(name, new[0]):
                    if not self._has_warned:
                        log.warning("Left out an actor's moments of %.80r, which do not fit", name)
                    self._has_warned = True
                    continue
                new_mean, new_variance = new
                count, mean, variance = self.state.get(name, np.zeros((3, len(new_mean))))
                total = count + report.steps
                share, shift = report.steps / total, new_mean - mean
                variance = (1 - share) * (variance + share * shift**2) + share * new_variance
                self.state[name] = np.stack([total, mean + share * shift, variance])

    def apply(self, features: Features, prefix: str = "") -> None:
        """In a game, each policy's statistics have a prefix."""
        for name, (_, mean, variance) in self.state.items():
            if name.startswith(prefix) and len(mean) and not _is_return(name):
                features.set_statistics(name[len(prefix) :], mean, variance)

    def scaled(self, reward: Tensor, prefix: str = "") -> Tensor:
        if prefix + _RETURN not in self.state:
            return reward
        _, mean, variance = self.state[prefix + _RETURN][:, 0].tolist()
        return self._scaling.scaled_reward(reward, mean, variance)

    def _fits(self, name: str, mean: Array) -> bool:
        if name in self.state:
            size: int | None = self.state[name].shape[1]
        else:
            size = len(mean) if self._sizes is None else self._sizes.get(name)
        return len(mean) == size and np.abs(mean).max(initial=0) <= FLOAT32_MAX


def _is_return(name: str) -> bool:
    return re.fullmatch(rf"(policy\d+/)?{_RETURN}", name) is not None
