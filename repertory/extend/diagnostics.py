"""What an update reports: its metrics, and the errors that become priorities."""

from collections.abc import Sequence

import torch
from torch import Tensor

from repertory.extend.batch import Batch, TeamBatch
from repertory.extend.minibatches import trained_rows
from repertory.extend.returns import variance
from repertory.extend.settings import OffPolicySettings
from repertory.networks.optimizer import Adam

# How much of a sequence's priority is its largest error; the rest is the mean (R2D2's eta).
_WORST_SHARE = 0.9


@torch.no_grad()
def rollout_metrics(
    optimizer: Adam, rate: Tensor, weight: Tensor, target: Tensor, **by_row: Tensor
) -> dict[str, Tensor]:
    """The mean of each of `by_row`, which must have the critic's `value`, and how well it fits."""
    error, weight = target - by_row["value"], weight / weight.mean().clamp(min=1e-8)
    return {name: (weight * values).mean() for name, values in by_row.items()} | {
        "value_loss": (weight * error.square()).mean(),
        "explained_variance": 1 - variance(error, weight) / (variance(target, weight) + 1e-8),
        "gradient_norm": optimizer.gradient_norm,
        "learning_rate": rate,
    }


@torch.no_grad()
def q_metrics(
    optimizer: Adam, rate: Tensor, weight: Tensor, target: Tensor, value: Tensor
) -> dict[str, Tensor]:
    weight = weight / weight.mean()
    return {
        "value_loss": (weight * (value - target).square()).mean(),
        "q_value": (weight * value).mean(),
        "gradient_norm": optimizer.gradient_norm,
        "learning_rate": rate,
    }


@torch.no_grad()
def window_errors(
    batch: Batch | TeamBatch, settings: OffPolicySettings, errors: Sequence[Tensor]
) -> Tensor:
    """One number for each window, from each minibatch's TD errors, [B] or [critics, B]."""
    is_step = batch.is_step[trained_rows(batch, settings)]
    by_row = torch.stack(list(errors)).view(len(errors), -1, errors[0].shape[-1]).abs().mean(1)
    by_row = by_row.view(len(errors), len(is_step), -1).transpose(0, 1).flatten(1) * is_step
    return torch.lerp(by_row.sum(0) / is_step.sum(0).clamp(min=1), by_row.amax(0), _WORST_SHARE)
