"""Running statistics of observations and of transforms' samples, merged from blocks' reports."""

import logging
from collections.abc import Iterable, Mapping

import numpy as np

from repertory.accelerate.packing import overwrite
from repertory.experience.moments import merged, moments_of, with_count
from repertory.experience.reports import decoded
from repertory.experience.rows import FLOAT32_MAX, Array
from repertory.networks.features import Features, Writes
from repertory.spaces.agent import CONTEXT
from repertory.v1.experience_pb2 import Report

log = logging.getLogger(__name__)


class Normalizer:
    def __init__(self, sizes: Mapping[str, int] | None = None) -> None:
        """With `sizes`, only moments of these names and sizes count."""
        self._sizes = sizes
        self._has_warned = False
        self.state: dict[str, Array] = {}
        """For each name, [count, mean, variance] of each of its elements."""

    def adopt(self, state: Mapping[str, Array]) -> None:
        """Goes on from other statistics, as far as this run keeps them."""
        self.state = {
            name: moments
            for name, moments in state.items()
            if self._sizes is None or name in self._sizes
        }

    def merge(self, reports: Iterable[Report]) -> None:
        for report in reports:
            if not report.steps:
                continue
            for name, message in report.moments.items():
                new = decoded(message)
                if new is not None and self._fits(name, mean=new[0]):
                    self._add(name, with_count(report.steps, *new))
                elif not self._has_warned:
                    log.warning("Left out an actor's moments of %.80r, which do not fit", name)
                    self._has_warned = True

    def add_samples(self, samples: Mapping[str, Array], steps: int) -> None:
        """As if an actor had reported them for so many steps."""
        for name, values in samples.items():
            if len(values):
                self._add(name, with_count(steps, *moments_of(values)[1:]))

    def apply(self, features: Features, prefix: str = "") -> None:
        """Gives a policy the statistics of its observations. In a game, they have a prefix."""
        writes: Writes = []
        for name, (_, mean, variance) in self.state.items():
            if name.startswith((f"{prefix}observation", prefix + CONTEXT)) and len(mean):
                writes += features.writes_for(name.removeprefix(prefix), mean, variance)
        overwrite(writes)

    def _add(self, name: str, moments: Array) -> None:
        self.state[name] = merged(self.state.get(name), moments)

    def _fits(self, name: str, mean: Array) -> bool:
        if name in self.state:
            size: int | None = self.state[name].shape[1]
        else:
            size = len(mean) if self._sizes is None else self._sizes.get(name)
        return len(mean) == size and np.abs(mean).max(initial=0) <= FLOAT32_MAX
