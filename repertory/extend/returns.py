"""Returns, advantages, and statistics over the rows that are steps. Tensors are time-major."""

import torch
from torch import Tensor

from repertory.networks.ranks import averaged


def discounted_sums(values: Tensor, decay: Tensor) -> Tensor:
    """sums[t] = values[t] + decay[t] * sums[t + 1], for [T, B]. The last decay is not needed."""
    sums, factors = list(values.unbind()), decay.unbind()
    for t in reversed(range(len(sums) - 1)):
        sums[t] = torch.addcmul(sums[t], factors[t], sums[t + 1])
    return torch.stack(sums)


def advantages(reward: Tensor, discount: Tensor, value: Tensor, trace: Tensor) -> Tensor:
    """Generalised advantage estimates (Schulman et al. 2016, eq. 16).

    `value` is [T + 1, B], the rest [T, B]. `discount` is 0 on a step that terminates. `trace` is
    how much of a row's advantage reaches the step before it: lambda, perhaps times a truncated
    importance weight, and 0 on a row that is no step.
    """
    return discounted_sums(reward + discount * value[1:] - value[:-1], discount[:-1] * trace[1:])


def n_step_returns(
    reward: Tensor, is_step: Tensor, terminated: Tensor, gamma: float, n: int
) -> tuple[Tensor, Tensor, Tensor]:
    """For each row, the discounted sum of up to n rewards, and how to bootstrap after them.

    Takes [T + n, B]. Gives the sum, the discount of the row to bootstrap from, and that row's
    index, each [T, B]. Fewer than n steps are taken where an episode or the stored rows end.
    """
    length = len(reward) - n
    total = torch.zeros_like(reward[:length])
    going, steps = torch.ones_like(is_step[:length]), torch.zeros_like(total, dtype=torch.int64)
    for k in range(n):
        going = going & is_step[k : k + length]
        total += gamma**k * torch.where(going, reward[k : k + length], 0)
        steps += going
        going = going & ~terminated[k + 1 : k + 1 + length]  # After a lost life, steps go on.
    reach = steps + torch.arange(length, device=steps.device)[:, None]
    discount = torch.where(terminated.gather(0, reach), 0, gamma**steps)
    return total, discount, reach


def step_weights(is_step: Tensor) -> Tensor:
    """Weights with a mean of 1 over all learners, from flags or from other weights.

    Rows that are no steps stay in with weight 0, so that shapes never change.
    """
    return is_step * (is_step.numel() / averaged(is_step.sum()).clamp(min=1e-3))


def weighted_mean(values: Tensor, weight: Tensor) -> Tensor:
    """The mean over all learners' rows, under weights whose mean is 1."""
    return averaged((weight * values).mean())


def variance(values: Tensor, weight: Tensor) -> Tensor:
    return weighted_mean(weighted_mean(values, weight).sub(values).square(), weight)


def standardized(values: Tensor, weight: Tensor) -> Tensor:
    """The values with zero mean and unit standard deviation, under weights whose mean is 1."""
    return (values - weighted_mean(values, weight)) / (variance(values, weight).sqrt() + 1e-8)
