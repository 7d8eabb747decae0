"""Weights that give each copy the same say, however many of the arriving steps are its own.

As in Variable Experience Rollout (Wijmans et al. 2022), they are capped importance weights. Each is
fixed when its segment arrives, so a copy is compared only with those that ran beside it.
"""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from repertory.experience.layout import Layout
from repertory.experience.rows import Array
from repertory.transport.refusals import Malformed
from repertory.v1.experience_pb2 import Block

MAX_WEIGHT = 16.0

_SAME_RATE = 1.25
"""Within this factor of the mean, a difference is taken for chance."""
_MISSED_SEGMENTS = 3
"""A copy that is silent for as long as these would take has gone."""
_MAX_SILENCE_SECONDS = 3600.0
_LOWEST_RATE, _HIGHEST_RATE = 1e-9, 1e12


class _Copies(NamedTuple):
    size: int
    rate: float
    gone_at: float


class Shares:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._heard: dict[int, _Copies] = {}

    def weights(self, blocks: Sequence[Block], now: float) -> Array:
        """Returns the mean rate of all copies over each segment's own, as [blocks, segments]."""
        weights = np.ones((len(blocks), self._layout.spec.block_streams), np.float32)
        if not any(block.rates for block in blocks):
            return weights
        self._heard = {key: own for key, own in self._heard.items() if own.gone_at > now}
        for block in blocks:
            self._hear(block, now)
        heard = self._heard.values()
        mean = statistics.fmean([own.rate for own in heard], [own.size for own in heard])
        for row, block in zip(weights, blocks, strict=True):
            each = [_weight(mean / copy.steps_per_second) for copy in block.rates]
            repeated = np.repeat(each, [copy.segments for copy in block.rates]) if each else each
            row[: len(repeated)] = repeated
        return weights

    def _hear(self, block: Block, now: float) -> None:
        spec = self._layout.spec
        if sum(copy.segments for copy in block.rates) > spec.block_streams:
            raise Malformed(f"rates is for more segments than the {spec.block_streams} of a block")
        for copy in block.rates:
            rate = copy.steps_per_second
            if not (copy.segments and _LOWEST_RATE <= rate <= _HIGHEST_RATE):
                raise Malformed(
                    f"rates must each have segments, and steps_per_second from {_LOWEST_RATE:g} "
                    f"to {_HIGHEST_RATE:g}"
                )
            silence = min(_MISSED_SEGMENTS * spec.block_length / rate, _MAX_SILENCE_SECONDS)
            self._heard[copy.id] = _Copies(copy.segments, rate, now + silence)


def _weight(ratio: float) -> float:
    return 1.0 if 1 / _SAME_RATE <= ratio <= _SAME_RATE else min(ratio, MAX_WEIGHT)
