"""Keeps the numbers that each step has reported in `info`, for the transforms that ask for them."""

from collections.abc import Sequence

import numpy as np

from repertory.config.measures import NOT_FINITE
from repertory.envs.outputs.episodes import EpisodeFigures
from repertory.experience.rows import FIRST, UNKNOWN, Array


class StepNumbers:
    """A step's number is what it has added to its episode's `info_sum`.

    So it is there for every kind of copy, and a transform sees what an evaluation would measure.
    """

    def __init__(
        self, episodes: EpisodeFigures, keys: Sequence[str], shape: tuple[int, ...]
    ) -> None:
        """`shape` is [copies, rows]."""
        self.keys = keys
        self._episodes = episodes
        self._numbers = np.zeros((*shape, len(keys)))
        self._summed = [*keys, *(NOT_FINITE + key for key in keys)]
        self._sums = np.zeros((shape[0], len(self._summed)))

    def follow(self, row: int, flags: Array) -> None:
        """Notes the numbers of the steps that led to this row."""
        for copy in np.flatnonzero(flags & FIRST).tolist():
            self._episodes.latest.pop(copy, None)
            self._sums[copy] = 0
        copies, sum_so_far = range(len(flags)), self._episodes.sum_so_far
        sums = np.array([[sum_so_far(copy, key) for key in self._summed] for copy in copies])
        if row:
            numbers, not_finite = np.hsplit(sums - self._sums, 2)
            self._numbers[:, row - 1] = np.where(not_finite > 0, UNKNOWN, numbers)
        self._sums = sums

    def drain(self) -> Array:
        """Returns [copies, rows, keys], with 0 for the steps that are yet to be taken."""
        numbers, self._numbers = self._numbers, np.zeros_like(self._numbers)
        return numbers
