"""Random network distillation (Burda et al. 2019): a bonus for observations that are still rare.

As in NovelD (Zhang et al. 2021), a step earns only what it adds to the novelty of the one before,
and nothing for an observation that its episode has had. Otherwise it would be best to stare at a
rare thing.

A bonus is also a reason to put off an episode's end. So it fades over the budget, and the last
policy is trained for the real reward.
"""

import hashlib
from collections import defaultdict
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from repertory.config.schema import Config, NetworkConfig
from repertory.experience.rows import FIRST, IDLE, MARKED, Rows
from repertory.extend import (
    MLP,
    Adam,
    Batch,
    Clock,
    Need,
    Spaces,
    Start,
    Transform,
    step_weights,
    weighted_mean,
)

_NETWORK = NetworkConfig.model_construct(hidden=[128, 128], activation="relu")
_OUTPUTS = 64
_GRADIENT_STEPS, _MINIBATCH_ROWS, _LEARNING_RATE = 4, 256, 3e-4
_ALREADY_EARNED = 0.5
"""The share of the last observation's novelty that a step must exceed: NovelD's alpha."""
_MAX_BONUS, _SCALE_RATE = 5.0, 0.05
_REMEMBERED = 2**16
"""Observations for each stream. An episode that has had more starts afresh."""


class Curiosity(Transform):
    requires = (Need.COLLECTING,)

    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        self._seen = defaultdict[int, set[bytes]](set)
        """By stream, the digests of its episode's observations."""

    def on_rows(self, rows: Rows) -> None:
        """Marks the observations that their episode has already had."""
        for stream, own in enumerate(rows):
            leaves = [np.ascontiguousarray(own[leaf.name]) for leaf in self.spaces.leaves]
            observations = np.hstack([x.reshape(len(own), -1).view(np.uint8) for x in leaves])
            seen, flags = self._seen[stream], own["flags"].tolist()
            for row, observation in enumerate(observations):
                if flags[row] & FIRST or len(seen) == _REMEMBERED:
                    seen.clear()
                digest = hashlib.sha1(observation.data, usedforsecurity=False).digest()
                if row and digest in seen:
                    stands_for_last = flags[row] & IDLE
                    flags[row] |= flags[row - 1] & MARKED if stands_for_last else MARKED
                seen.add(digest)
            own["flags"] = flags

    def on_start(self, start: Start) -> None:
        # Not the module itself, which would then be saved as part of this one.
        self._encode = start.policy.features.forward
        size = sum(start.policy.features.sizes.values())
        with start.device:
            self.target = MLP(size, _OUTPUTS, _NETWORK).orthogonal_(1.0).requires_grad_(False)
            self.predictor = MLP(size, _OUTPUTS, _NETWORK)
            self.optimizer = Adam(self.predictor.parameters(), max_norm=None)
            self.deviation = nn.Buffer(torch.zeros(()))

    def on_batch(self, batch: Batch, clock: Clock) -> Batch:
        """Adds each step's bonus for the observation that followed it, and then learns those."""
        flat = {name: leaf.flatten(0, 1) for name, leaf in batch.inputs.observations.items()}
        features = torch.cat([*self._encode(flat).values()], dim=1)
        is_step, windows = batch.is_step[:-1], batch.is_step.shape[1]
        weights = step_weights(is_step)
        with torch.no_grad():
            errors = self.errors(features).view(-1, windows)
            bonus = self._bonus(errors.sqrt(), batch.fields["flags"] & MARKED != 0, weights)
            reward = batch.reward.clone()
            reward[:-1] += self.config.curiosity_weight * (1 - clock.progress) * bonus * is_step
        for _ in range(_GRADIENT_STEPS):
            steps = torch.randint(weights.numel(), (_MINIBATCH_ROWS,), device=features.device)
            following = features[steps + windows]
            loss = (weights.view(-1)[steps] * self.errors(following)).mean()
            self.optimizer.minimize(loss, _LEARNING_RATE)
        self.metrics["novelty"] = weighted_mean(errors[1:], weights)
        return replace(batch, reward=reward)

    def errors(self, features: Tensor) -> Tensor:
        errors: Tensor = (self.predictor(features) - self.target(features)).square().mean(1)
        return errors

    def _bonus(self, novelty: Tensor, is_revisit: Tensor, weights: Tensor) -> Tensor:
        """From [T + 1, B], each step's bonus, scaled to a running root mean square of 1."""
        gain = (novelty[1:] - _ALREADY_EARNED * novelty[:-1]).relu()
        gain = torch.where(is_revisit[1:], 0, gain)
        scale = weighted_mean(gain.square(), weights).sqrt()
        self.deviation.lerp_(scale, torch.where(self.deviation > 0, _SCALE_RATE, 1.0))
        return (gain / (self.deviation + 1e-12)).clamp(max=_MAX_BONUS)
