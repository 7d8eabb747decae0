"""Divides rewards by the discounted return's standard deviation (Engstrom et al. 2020)."""

from dataclasses import replace

import numpy as np

from repertory.config.schema import Config
from repertory.experience.moments import running_sums
from repertory.experience.rows import FIRST, Array, Rows, is_step
from repertory.extend import Batch, Clock, Spaces, Start, Transform
from repertory.networks.scaling import Scaling

RETURN = "return"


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

    def on_batch(self, batch: Batch, clock: Clock) -> Batch:
        reward = batch.reward
        if (moments := self._moments(RETURN)) is not None:
            _, mean, variance = moments[:, 0].tolist()
            reward = Scaling.of(self.config).scaled_reward(reward, mean, variance)
        if clip := self.config.normalize.reward_clip:
            reward = reward.clamp(-clip, clip)
        return replace(batch, reward=reward)
