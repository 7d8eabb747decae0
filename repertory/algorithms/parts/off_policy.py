"""What algorithms that learn from a buffer share: its settings, and n-step transitions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from repertory.algorithms.batch import Batch, Inputs
from repertory.algorithms.interface import Buffer, GradientSettings, Policy
from repertory.config.schema import Config
from repertory.config.types import Positive, Size, Whole
from repertory.errors import InputError
from repertory.networks.cnn import images
from repertory.networks.optimizer import Adam
from repertory.networks.torso import Torso
from repertory.rows import Window
from repertory.spaces import Spaces

# How much of a sequence's priority is its largest error; the rest is the mean (R2D2's eta).
_WORST_SHARE = 0.9


class OffPolicySettings(GradientSettings):
    batch_size: Size = 256
    updates_per_step: Positive = 1.0
    updates_per_fetch: Size = 32
    warmup_steps: Whole = 5_000
    n_step: Size = 1
    sequence_length: Size = 16
    burn_in: Whole = 8


def off_policy_defaults(config: Config, spaces: Spaces) -> dict[str, Any]:
    values: dict[str, Any] = {
        "steps": 200_000,
        "algo": {},
        "network": {"hidden": [128, 128], "activation": "relu"},
        "collect": {"streams": 4, "block_length": 64},
        "evaluation": {"every": 5_000},
    }
    if config.network.lstm:
        values["algo"] |= {"updates_per_step": 0.125, "updates_per_fetch": 8}
    if images(spaces):
        values["algo"] |= {"learning_rate": 3e-4, "updates_per_step": 0.125, "updates_per_fetch": 4}
        values["algo"]["batch_size"] = 128 if config.network.lstm else 64
    return values


def buffer(settings: OffPolicySettings, config: Config) -> Buffer:
    """Single transitions, or for an LSTM sequences with a burn-in (Kapturowski et al. 2019)."""
    window = Window(length=1, lookahead=settings.n_step)
    if config.network.lstm:
        length = settings.sequence_length
        window = Window(length, settings.burn_in, settings.n_step, stride=length)
        if config.collect.block_length % length:
            raise InputError(
                f"algo.sequence_length is {length}, which does not divide collect.block_length, "
                f"{config.collect.block_length}. Change one of them."
            )
    windows = max(settings.batch_size // window.length, 1)
    return Buffer(
        window=window,
        windows=windows * settings.updates_per_fetch,
        ratio=windows * window.length * settings.updates_per_step,
        warmup_steps=settings.warmup_steps,
    )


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


@dataclass(frozen=True)
class Transitions:
    """One minibatch. Its tensors are flat: [rows * windows, ...]."""

    action: Tensor
    reward: Tensor
    """The sum of up to n."""
    discount: Tensor
    """For the value of the next features. 0 where the episode has terminated by then."""
    weight: Tensor
    """For each row's loss. 0 on a row that is no step."""
    _now: Inputs
    """With an LSTM, every row of the windows."""
    _next: Inputs
    """With an LSTM, no observations."""
    _reach: Tensor
    _burn_in: int

    @property
    def next_mask(self) -> Tensor | None:
        return self._next.flat_mask

    def encode(self, policy: Policy) -> tuple[Tensor, Tensor]:
        """The features that the actions were taken on, and without gradients the next ones."""
        if self._now.state is not None:
            return self._unroll(policy, policy.torso)
        return policy.encode(self._now), self.encode_next(policy, policy.torso)

    def encode_next(self, policy: Policy, torso: Torso) -> Tensor:
        """The next features by any copy of the torso."""
        with torch.no_grad():
            if self._now.state is not None:
                return self._unroll(policy, torso)[1]
            return policy.unroll(self._next, torso)[0]

    def _unroll(self, policy: Policy, torso: Torso) -> tuple[Tensor, Tensor]:
        """The stored state is from older weights, so the first rows only serve to refresh it."""
        inputs = self._now
        if self._burn_in:
            with torch.no_grad():
                _, state = policy.unroll(inputs.rows(0, self._burn_in), torso)
            inputs = inputs.rows(self._burn_in, None, state)
        features = policy.unroll(inputs, torso)[0].view(*inputs.is_first.shape, -1)
        following = _at(features.detach(), self._reach)
        return features[: len(self._reach)].flatten(0, 1), following.flatten(0, 1)


def minibatches(batch: Batch, settings: OffPolicySettings) -> list[Transitions]:
    inputs, count = batch.inputs, settings.updates_per_fetch
    trained = _trained_rows(batch, settings)
    start = trained.start
    reward, discount, reach = n_step_returns(
        batch.reward[start:],
        batch.is_step[start:],
        batch.terminated[start:],
        settings.gamma,
        settings.n_step,
    )
    if inputs.state is None:
        now, following = inputs.rows(0, 1), inputs.map(lambda tensor: _at(tensor, reach))
    else:
        masks = Inputs({}, inputs.is_first, inputs.mask, None)
        now, following = inputs, masks.map(lambda tensor: _at(tensor, start + reach))

    def flat_parts(column: Tensor) -> Sequence[Tensor]:
        return torch.unflatten(column, 1, (count, -1)).transpose(0, 1).flatten(1, 2).unbind()

    columns = batch.action[trained], reward, discount, batch.weight * batch.is_step[trained]
    parts = (*map(flat_parts, columns), now.split(count), following.split(count))
    return list(map(Transitions, *parts, reach.chunk(count, dim=1), [start] * count))


def window_errors(batch: Batch, settings: OffPolicySettings, errors: Sequence[Tensor]) -> Tensor:
    """One number for each window, from each minibatch's errors, [critics, rows * windows]."""
    is_step = batch.is_step[_trained_rows(batch, settings)]
    by_row = torch.stack(list(errors)).abs().mean(1).view(len(errors), len(is_step), -1)
    by_row = by_row.transpose(0, 1).flatten(1) * is_step
    return torch.lerp(by_row.sum(0) / is_step.sum(0).clamp(min=1), by_row.amax(0), _WORST_SHARE)


def diagnostics(
    part: Transitions, target: Tensor, error: Tensor, optimizer: Adam, learning_rate: float
) -> dict[str, Tensor]:
    weight = part.weight / part.weight.mean()
    return {
        "value_loss": (weight * error.square()).mean(),
        "q_value": (weight * (target + error)).mean(),
        "gradient_norm": optimizer.gradient_norm,
        "learning_rate": torch.tensor(learning_rate),
    }


def _trained_rows(batch: Batch, settings: OffPolicySettings) -> slice:
    return slice(0 if batch.inputs.state is None else settings.burn_in, -settings.n_step)


def _at(tensor: Tensor, rows: Tensor) -> Tensor:
    """From each window, its own choice of rows."""
    return tensor[rows, torch.arange(rows.shape[1], device=rows.device)]
