"""Losses for critics, beside the squared error."""

import torch
from torch import Tensor


def huber(error: Tensor, threshold: float) -> Tensor:
    """The Huber loss: the squared error up to the threshold, and a straight line from there on."""
    size = error.abs()
    inner = size.clamp(max=threshold)
    return inner * (2 * size - inner)


def quantile_loss(quantiles: Tensor, targets: Tensor, threshold: float = 1.0) -> Tensor:
    """The quantile Huber loss (Dabney et al. 2018, eq. 10), as a mean over all pairs.

    `quantiles` are [..., B, N], in rising order, and `targets` are [B, M] samples of the return.
    The result is [..., B].
    """
    count = quantiles.shape[-1]
    levels = (torch.arange(count, device=quantiles.device)[:, None] + 0.5) / count
    error = targets[:, None] - quantiles[..., None]
    weight = torch.where(error < 0, 1 - levels, levels)
    return (weight * huber(error, threshold)).mean((-2, -1)) / threshold
