"""Divides rewards by the discounted return's standard deviation (Engstrom et al. 2020)."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from repertory.config.schema import Config
from repertory.experience.moments import running_sums
from repertory.experience.rows import FIRST, Array, Rows, is_step
from repertory.extend import Batch, Clock, Spaces, Start, Transform
from repertory.networks.scaling import REVISION_1_EPSILON

RETURN = "return"

_USUAL_SIZE = 10.0
_ROUNDING = 1e-12


def reward_divisor(config: Config, moments: Array | None) -> float:
    """From the return's moments. One that hardly varies goes by its size, or it would be huge."""
    if moments is None:
        return 1.0
    _, mean, variance = moments[:, 0].tolist()
    if config.revision == 1:
        return math.sqrt(variance + REVISION_1_EPSILON)
    divisor = max(math.sqrt(variance), abs(mean) / _USUAL_SIZE)
    return float(divisor) if divisor > _ROUNDING else 1.0


class RewardScaling(Transform):
    """It also applies `normalize.reward_clip`, with or without scaling."""

    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        self.statistics = {RETURN: 1} if config.normalize.rewards else {}
        self._returns = np.zeros(())
        """Each stream's discounted sum of rewards in its episode so far."""

    def samples(self, rows: Rows) -> dict[str, Array]:
        if not self.statistics:
            return {}
        flags, rewards = rows["flags"].T, rows["reward"].T
        steps = is_step(flags)
        discounts = np.where(steps, self.config.algo.gamma, 1.0)
        discounts[flags & FIRST != 0] = 0
        rewards = np.where(steps, rewards, 0).astype(np.float64)
        returns = running_sums(rewards, discounts, self._returns)
        self._returns = returns[-1]
        return {RETURN: returns[steps]}

    def on_start(self, start: Start) -> None:
        self._moments = start.moments
        if self.statistics and self.config.transforms:
            self.squares = nn.Buffer(torch.zeros(2, dtype=torch.float64))
            """The sum of the squared rewards in all batches, and their number."""

    def on_batch(self, batch: Batch, clock: Clock) -> Batch:
        moments = self._moments(RETURN)
        divisor = reward_divisor(self.config, moments)
        reward = batch.reward / divisor
        if self.statistics and self.config.transforms:
            reward = reward / self._excess(batch, divisor)
        if self.config.revision == 1 and moments is not None:
            reward = reward.clamp(-_USUAL_SIZE, _USUAL_SIZE)
        if clip := self.config.normalize.reward_clip:
            reward = reward.clamp(-clip, clip)
        return replace(batch, reward=reward)

    def _excess(self, batch: Batch, divisor: float) -> Tensor:
        """By how much the rewards' root mean square exceeds the divisor, if it does.

        Actors measure the environment's rewards, which may be rare and so have a tiny divisor.
        What a user's transform has added to them would then become huge.
        """
        steps = batch.is_step[:-1]
        squares = torch.where(steps, batch.reward[:-1], 0).double().square()
        self.squares.add_(torch.stack([squares.sum(), steps.sum()]))
        size = (self.squares[0] / self.squares[1].clamp(min=1)).sqrt()
        return (size / divisor).clamp(min=1).float()
