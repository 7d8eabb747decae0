"""Keeps limits on sums of `info`, by a penalty whose weights are learned (Stooke et al. 2020).

The penalty is applied to each batch as it is drawn, so a replay buffer's old steps are priced at
today's multipliers, and no algorithm needs a second critic.
"""

import math
from collections.abc import Mapping
from dataclasses import astuple, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from repertory.config.measures import INFO
from repertory.config.schema import Config
from repertory.config.upgrade import upgrade_multiplier
from repertory.experience.moments import running_sums
from repertory.experience.rows import FIRST, UNKNOWN, Array, Rows, is_step
from repertory.extend import Batch, Clock, Need, Spaces, Start, Transform
from repertory.transforms.constraints.multiplier import Multiplier
from repertory.transforms.constraints.timescale import Timescale

_STEPS = "constraints"
"""A statistic of each step: its reward, whether an episode ended before it, and that's length."""
_NOT_FINITE_PENALTY = 10.0
"""In rewards of the usual size. One step whose cost is NaN breaks the limit, at any multiplier."""
_SHARE_OF_MEAN = 0.1
"""So much of a cost's mean counts in its size. Most of a temperature is not the policy's doing."""
_SHRINKING_PERIODS = 5


def _cost(key: str) -> str:
    return f"constraints/{key}"


class Constraints(Transform):
    requires = (Need.COLLECTING, Need.INFO)

    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        self.info_keys = sorted(config.constraints)
        self.statistics = {_STEPS: 3} | {_cost(key): 1 for key in self.info_keys}
        self._ages = np.zeros(())
        """The steps of each stream's episode so far."""
        self._timescale = Timescale()
        self._multipliers = {key: Multiplier() for key in self.info_keys}
        self._penalty_square: Tensor | None = None
        """The mean over recent batches."""

    def samples(self, rows: Rows) -> dict[str, Array]:
        rows = rows.T
        steps = is_step(rows["flags"])
        starts = steps & (rows["flags"] & FIRST != 0)
        before = np.broadcast_to(self._ages, steps.shape[1:])
        ages = running_sums(steps.astype(np.float64), (~starts).astype(np.float64), before)
        self._ages = ages[-1]
        ended_lengths = np.where(starts, np.vstack([before, ages[:-1]]), 0)
        columns = np.stack([rows["reward"], ended_lengths > 0, ended_lengths], axis=-1)
        costs = {_cost(key): rows[INFO + key][steps] for key in self._multipliers}
        return {_STEPS: columns[steps], **costs}

    def on_start(self, start: Start) -> None:
        self._moments = start.moments
        # A warm start brings another run's statistics.
        self._timescale.take(*self._sums(_STEPS)[[0, 2, 3]])
        for key, multiplier in self._multipliers.items():
            multiplier.total_cost = self._sums(_cost(key))[1]

    def on_evaluation(self, result: Mapping[str, Any]) -> None:
        self._timescale.evaluated_length = result["mean_length"]
        for key, multiplier in self._multipliers.items():
            cost = result["limits"][key]
            multiplier.correct(cost["mean"], cost["ci95"] or 0.0, cost["episodes"], cost["limit"])

    def on_batch(self, batch: Batch, clock: Clock) -> Batch:
        """The reward less the priced costs."""
        periods = self._learn(clock)
        reward_size = self._size(_STEPS)
        penalty = torch.zeros_like(batch.reward)
        for key, multiplier in self._multipliers.items():
            price = multiplier.value * reward_size / self._size(_cost(key), _SHARE_OF_MEAN)
            cost = batch.fields[INFO + key]
            penalty += torch.where(cost == UNKNOWN, _NOT_FINITE_PENALTY * reward_size, price * cost)
            self.metrics[f"multiplier/{key}"] = torch.tensor(price)
        excess = self._recent_size(penalty, periods) / reward_size
        # A critic has learned rewards of one size, and would take long to follow larger ones.
        return replace(batch, reward=(batch.reward - penalty) / excess.clamp(min=1))

    def get_extra_state(self) -> Tensor:
        parts: list[Timescale | Multiplier] = [self._timescale, *self._multipliers.values()]
        return torch.tensor([x for part in parts for x in astuple(part)], dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        size = len(astuple(self._timescale))
        self._timescale = Timescale(*state[:size].tolist())
        by_key = state[size:].view(len(self._multipliers), -1).tolist()
        for key, values in zip(self._multipliers, by_key, strict=True):
            self._multipliers[key] = Multiplier(*upgrade_multiplier(values))

    def _learn(self, clock: Clock) -> float:
        """Moves each multiplier by the newly reported steps, and returns the periods they make."""
        streams = self.config.collect.streams
        steps = self._timescale.take(*self._sums(_STEPS)[[0, 2, 3]])
        if steps < 1:
            return 0.0
        periods = self._timescale.advance(steps, streams, clock)
        for key, multiplier in self._multipliers.items():
            multiplier.take(self._sums(_cost(key))[1], steps, periods)
            cost = multiplier.step_cost * self._timescale.length(streams)
            multiplier.steer(cost, self.config.constraints[key], periods, clock.progress)
        return periods

    def _recent_size(self, penalty: Tensor, periods: float) -> Tensor:
        """The root mean square of the penalties. A high price on a cost that is gone adds none."""
        square = penalty.square().mean()
        before = square if self._penalty_square is None else self._penalty_square
        self._penalty_square = before.lerp(square, periods / _SHRINKING_PERIODS)
        return self._penalty_square.sqrt()

    def _sums(self, name: str) -> Array:
        """The number of steps so far, and then the sum of each of the statistic's elements."""
        moments = self._moments(name)
        if moments is None:
            return np.zeros(1 + self.statistics[name])
        count, mean, _ = moments
        return np.array([count[0], *(count * mean)])

    def _size(self, name: str, of_mean: float = 1.0) -> float:
        """The root mean square of the statistic's first element, or 1 while that is 0."""
        moments = self._moments(name)
        if moments is None:
            return 1.0
        _, mean, variance = moments[:, 0].tolist()
        return math.sqrt((of_mean * mean) ** 2 + variance) or 1.0
