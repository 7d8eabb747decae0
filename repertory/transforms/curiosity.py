"""Random network distillation (Burda et al. 2019): a bonus for observations that are still rare.

As in NovelD (Zhang et al. 2021), a step earns only what it adds to the novelty of the one before,
and nothing for an observation that its episode has had. Or staring at a rare thing would pay best.

A bonus is also a reason to put off an episode's end. So it fades over the budget, and the last
policy is trained for the real reward.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from repertory.config.schema import NetworkConfig
from repertory.extend import MLP, Adam, Batch
from repertory.extend.returns import step_weights, weighted_mean
from repertory.networks.features import Features

_NETWORK = NetworkConfig.model_construct(hidden=[128, 128], activation="relu")
_OUTPUTS, _ROWS, _STEPS = 64, 256, 4
_LEARNING_RATE, _MAX_DEVIATIONS, _FORGETTING = 3e-4, 5.0, 0.05
_ALREADY_EARNED = 0.5


class Curiosity(nn.Module):
    def __init__(self, size: int, weight: float) -> None:
        super().__init__()
        self._weight = weight
        self.target = MLP(size, _OUTPUTS, _NETWORK).orthogonal_(1.0).requires_grad_(False)
        self.predictor = MLP(size, _OUTPUTS, _NETWORK)
        self.optimizer = Adam(self.predictor.parameters(), max_norm=None)
        self.deviation = nn.Buffer(torch.zeros(()))

    def errors(self, seen: Tensor) -> Tensor:
        error: Tensor = (self.predictor(seen) - self.target(seen)).square().mean(1)
        return error

    def rewarded(self, batch: Batch, features: Features, progress: float) -> tuple[Batch, Tensor]:
        """With each step's bonus for what followed it, and the mean error. Then it learns these."""
        assert batch.is_revisit is not None
        flat = {name: leaf.flatten(0, 1) for name, leaf in batch.inputs.observations.items()}
        seen = torch.cat([*features.forward(flat).values()], 1)
        weight, windows = step_weights(batch.is_step[:-1]), batch.is_step.shape[1]
        with torch.no_grad():
            error = self.errors(seen).view(-1, windows)
            novelty = error.sqrt()
            gain = (novelty[1:] - _ALREADY_EARNED * novelty[:-1]).relu()
            gain = torch.where(batch.is_revisit[1:], 0, gain)
            spread = weighted_mean(gain.square(), weight).sqrt()
            self.deviation.lerp_(spread, torch.where(self.deviation > 0, _FORGETTING, 1.0))
            bonus = (gain / (self.deviation + 1e-12)).clamp(max=_MAX_DEVIATIONS)
            reward = batch.reward.clone()
            reward[:-1] += self._weight * (1 - progress) * bonus * batch.is_step[:-1]
        for _ in range(_STEPS):
            rows = torch.randint(weight.numel(), (_ROWS,), device=seen.device)
            loss = (weight.view(-1)[rows] * self.errors(seen[rows + windows])).mean()
            self.optimizer.minimize(loss, _LEARNING_RATE)
        return replace(batch, reward=reward), weighted_mean(error[1:], weight)
