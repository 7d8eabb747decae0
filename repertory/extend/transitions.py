"""Cuts a buffer's batch into minibatches of n-step transitions, whatever the network."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from repertory.extend.batch import Batch, Inputs
from repertory.extend.interface import Policy
from repertory.extend.settings import OffPolicySettings
from repertory.networks.optimizer import Adam
from repertory.networks.torso import Torso

# How much of a sequence's priority is its largest error; the rest is the mean (R2D2's eta).
_WORST_SHARE = 0.9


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
    reach = steps + torch.arange(length, device=steps.device)[:, None]
    return total, gamma**steps * ~terminated.gather(0, reach), reach


@dataclass(slots=True)
class Encoded:
    """For a torso without parameters, whose features can be had for all minibatches at once."""

    features: Tensor
    next_features: Tensor

    def encode(self) -> tuple[Tensor, Tensor]:
        return self.features, self.next_features

    def encode_next(self, torso: Torso) -> Tensor:
        return self.next_features


@dataclass(slots=True)
class Pairs:
    """For a torso without a memory, which can skip the rows in between."""

    policy: Policy
    now: Inputs
    following: Inputs

    def encode(self) -> tuple[Tensor, Tensor]:
        return self.policy.encode(self.now), self.encode_next(self.policy.torso)

    @torch.no_grad()
    def encode_next(self, torso: Torso) -> Tensor:
        return self.policy.unroll(self.following, torso)[0]


@dataclass(slots=True)
class Sequences:
    """For an LSTM. Its stored state is from older weights, so the first rows only refresh it."""

    policy: Policy
    inputs: Inputs
    reach: Tensor
    burn_in: int

    def encode(self) -> tuple[Tensor, Tensor]:
        return self._unroll(self.policy.torso)

    @torch.no_grad()
    def encode_next(self, torso: Torso) -> Tensor:
        return self._unroll(torso)[1]

    def _unroll(self, torso: Torso) -> tuple[Tensor, Tensor]:
        inputs = self.inputs
        if self.burn_in:
            with torch.no_grad():
                _, state = self.policy.unroll(inputs.rows(0, self.burn_in), torso)
            inputs = inputs.rows(self.burn_in, None, state)
        features = self.policy.unroll(inputs, torso)[0].view(*inputs.is_first.shape, -1)
        following = _at(features.detach(), self.reach)
        return features[: len(self.reach)].flatten(0, 1), following.flatten(0, 1)


@dataclass(slots=True)
class Transitions:
    """One minibatch. Its tensors are flat: [rows * windows, ...]."""

    states: Encoded | Pairs | Sequences
    """`encode` gives the features that the actions were taken on, and without gradients the next
    ones. `encode_next` gives the latter by any copy of the torso."""
    next_mask: Tensor | None
    action: Tensor
    reward: Tensor
    """The sum of up to n."""
    discount: Tensor
    """For the value of the next features. 0 where the episode has terminated by then."""
    weight: Tensor
    """For each row's loss. 0 on a row that is no step."""


def minibatches(batch: Batch, settings: OffPolicySettings, policy: Policy) -> list[Transitions]:
    inputs, count = batch.inputs, settings.updates_per_fetch
    trained = trained_rows(batch, settings)
    start = trained.start
    reward, discount, reach = n_step_returns(
        batch.reward[start:],
        batch.is_step[start:],
        batch.terminated[start:],
        settings.gamma,
        settings.n_step,
    )

    shared_out = partial(by_minibatch, count=count)
    columns = {
        "action": shared_out(batch.action[trained]),
        "reward": shared_out(reward),
        "discount": shared_out(discount),
        "weight": shared_out(batch.weight * batch.is_step[trained]),
    }
    masks = [None] * count if inputs.mask is None else shared_out(_at(inputs.mask, start + reach))
    return [
        Transitions(states, masks[i], **{name: parts[i] for name, parts in columns.items()})
        for i, states in enumerate(_states(policy, inputs, reach, start, count))
    ]


def by_minibatch(column: Tensor, count: int) -> Sequence[Tensor]:
    """[rows, windows, ...] as `count` flat parts, each with its share of the windows."""
    return torch.unflatten(column, 1, (count, -1)).transpose(0, 1).flatten(1, 2).unbind()


def _states(
    policy: Policy, inputs: Inputs, reach: Tensor, burn_in: int, count: int
) -> Sequence[Encoded | Pairs | Sequences]:
    if inputs.state is not None:
        parts = zip(inputs.split(count), reach.chunk(count, dim=1), strict=True)
        return [Sequences(policy, some, their_reach, burn_in) for some, their_reach in parts]
    now, following = inputs.rows(0, 1), inputs.map(lambda tensor: _at(tensor, reach))
    if policy.torso.only_joins:
        features, next_features = policy.encode(now), policy.encode(following)
        return list(map(Encoded, features.chunk(count), next_features.chunk(count)))
    return [
        Pairs(policy, *pair) for pair in zip(now.split(count), following.split(count), strict=True)
    ]


def window_errors(batch: Batch, settings: OffPolicySettings, errors: Sequence[Tensor]) -> Tensor:
    """One number for each window, from each minibatch's errors, [critics, rows * windows]."""
    is_step = batch.is_step[trained_rows(batch, settings)]
    by_row = torch.stack(list(errors)).abs().mean(1).view(len(errors), len(is_step), -1)
    by_row = by_row.transpose(0, 1).flatten(1) * is_step
    return torch.lerp(by_row.sum(0) / is_step.sum(0).clamp(min=1), by_row.amax(0), _WORST_SHARE)


def diagnostics(
    part: Transitions, target: Tensor, error: Tensor, optimizer: Adam, learning_rate: Tensor
) -> dict[str, Tensor]:
    weight = part.weight / part.weight.mean()
    return {
        "value_loss": (weight * error.square()).mean(),
        "q_value": (weight * (target + error)).mean(),
        "gradient_norm": optimizer.gradient_norm,
        "learning_rate": learning_rate,
    }


def trained_rows(batch: Batch, settings: OffPolicySettings) -> slice:
    return slice(0 if batch.inputs.state is None else settings.burn_in, -settings.n_step)


def _at(tensor: Tensor, rows: Tensor) -> Tensor:
    """From each window, its own choice of rows."""
    return tensor[rows, torch.arange(rows.shape[1], device=rows.device)]
