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
    """An on-policy update's usual metrics: the mean of each of `by_row`, and the critic's fit.

    `by_row` must have the critic's `value`.
    """
    error = target - by_row["value"]
    weight = weight / weight.mean().clamp(min=1e-8)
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
    """An off-policy update's usual metrics, from its last minibatch's values and targets."""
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
    """An `Update`'s `errors`, from each minibatch's TD errors, which are [B] or [critics, B]."""
    is_step = batch.is_step[trained_rows(batch, settings)]
    by_critic = torch.stack(list(errors)).view(len(errors), -1, errors[0].shape[-1])
    by_minibatch = by_critic.abs().mean(1).view(len(errors), len(is_step), -1)
    by_row = torch.where(is_step, by_minibatch.transpose(0, 1).flatten(1), 0)
    mean = by_row.sum(0) / is_step.sum(0).clamp(min=1)
    return torch.lerp(mean, by_row.amax(0), _WORST_SHARE)
