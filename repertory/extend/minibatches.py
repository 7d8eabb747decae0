"""Cuts a batch into minibatches, whatever the network: of a rollout, or of transitions."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from repertory.extend.batch import Batch, Inputs, TeamBatch
from repertory.extend.interface import Policy
from repertory.extend.returns import n_step_returns
from repertory.extend.settings import OffPolicySettings
from repertory.extend.shifts import shifted
from repertory.networks.ranks import learners
from repertory.networks.torso import Torso


def rollout_minibatches(
    inputs: Inputs, columns: Sequence[Tensor], size: int, passes: int
) -> Iterator[tuple[Inputs, Sequence[Tensor]]]:
    """About `size` rows over all learners, shuffled for each pass. A memory gets whole windows.

    The columns are [rows, windows, ...], and so are their parts.
    """
    rows, windows = inputs.is_first.shape
    whole = inputs.state is not None
    total = windows if whole else rows * windows
    count = min(math.ceil(learners() * rows * windows / size), total)

    def shuffled(order: Tensor, tensor: Tensor) -> Tensor:
        return (tensor if whole else tensor.flatten(0, 1)[None]).index_select(1, order)

    for _ in range(passes):
        shuffle = partial(shuffled, torch.randperm(total, device=inputs.is_first.device))
        parts = zip(*(shuffle(each).tensor_split(count, dim=1) for each in columns), strict=True)
        yield from zip(inputs.map(shuffle).split(count), parts, strict=True)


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
    """For a memory. Its stored state is from older weights, so the first rows only refresh it."""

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

    _states: Encoded | Pairs | Sequences
    next_mask: Tensor | None
    action: Tensor
    reward: Tensor
    """The sum of up to n."""
    discount: Tensor
    """For the value of the next features. 0 after a termination, and on a row that is no step."""
    weight: Tensor
    """For each row's loss. 0 on a row that is no step."""
    mask: Tensor | None = None

    def encode(self) -> tuple[Tensor, Tensor]:
        """The features that the actions were taken on, and without gradients the next ones."""
        return self._states.encode()

    def encode_next(self, torso: Torso) -> Tensor:
        """The next features by a target network's torso."""
        return self._states.encode_next(torso)


def transition_minibatches(
    batch: Batch, settings: OffPolicySettings, policy: Policy
) -> list[Transitions]:
    """One for each of the `updates_per_fetch` gradient steps."""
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
        "discount": shared_out(torch.where(batch.is_step[trained], discount, 0)),
        "weight": shared_out(batch.weight * batch.is_step[trained]),
    }
    columns |= {} if inputs.mask is None else {"mask": shared_out(inputs.mask[trained])}
    masks = [None] * count if inputs.mask is None else shared_out(_at(inputs.mask, start + reach))
    return [
        Transitions(states, masks[i], **{name: parts[i] for name, parts in columns.items()})
        for i, states in enumerate(_states(policy, inputs, reach, start, settings))
    ]


def by_minibatch(column: Tensor, count: int) -> Sequence[Tensor]:
    """[rows, windows, ...] as `count` flat parts, each with its share of the windows."""
    return torch.unflatten(column, 1, (count, -1)).transpose(0, 1).flatten(1, 2).unbind()


def _states(
    policy: Policy, inputs: Inputs, reach: Tensor, burn_in: int, settings: OffPolicySettings
) -> Sequence[Encoded | Pairs | Sequences]:
    count = settings.updates_per_fetch
    shift = partial(shifted, spaces=policy.features.spaces, most=settings.random_shift)
    if inputs.state is not None:
        parts = zip(shift(inputs).split(count), reach.chunk(count, dim=1), strict=True)
        return [Sequences(policy, some, their_reach, burn_in) for some, their_reach in parts]
    now, following = shift(inputs.rows(0, 1)), shift(inputs.map(lambda tensor: _at(tensor, reach)))
    if policy.torso.only_joins:
        features, next_features = policy.encode(now), policy.encode(following)
        return list(map(Encoded, features.chunk(count), next_features.chunk(count)))
    return [
        Pairs(policy, *pair) for pair in zip(now.split(count), following.split(count), strict=True)
    ]


def trained_rows(batch: Batch | TeamBatch, settings: OffPolicySettings) -> slice:
    is_sequence = len(batch.is_step) > 1 + settings.n_step
    return slice(settings.burn_in if is_sequence else 0, -settings.n_step)


def _at(tensor: Tensor, rows: Tensor) -> Tensor:
    """From each window, its own choice of rows."""
    return tensor[rows, torch.arange(rows.shape[1], device=rows.device)]


@dataclass(slots=True)
class JointTransitions:
    """One minibatch of B joint steps. Lists are by policy, and hold [B * its agents, ...]."""

    parts: Sequence[Transitions]
    masks: Sequence[Tensor | None]
    live: Tensor
    next_live: Tensor
    deciding: Tensor
    """These three are [B, agents]. The last is the weight of each agent's policy loss."""
    reward: Tensor
    discount: Tensor
    weight: Tensor
    """These three are [critics, B]."""

    @property
    def actions(self) -> list[Tensor]:
        return [part.action for part in self.parts]

    @property
    def next_masks(self) -> list[Tensor | None]:
        return [part.next_mask for part in self.parts]

    def encode(self) -> tuple[list[Tensor], list[Tensor]]:
        """Each policy's features, and without gradients its next ones."""
        pairs = [part.encode() for part in self.parts]
        return [now for now, _ in pairs], [following for _, following in pairs]

    def joined(self, by_policy: Sequence[Tensor]) -> Tensor:
        """[B, the sizes of all agents together]."""
        return torch.cat([part.reshape(len(self.live), -1) for part in by_policy], dim=1)


def joint_minibatches(
    batch: TeamBatch, settings: OffPolicySettings, policies: Sequence[Policy], as_one: bool
) -> list[JointTransitions]:
    """`as_one` is for a single critic, of the mean reward until the game ends."""
    count, trained = settings.updates_per_fetch, trained_rows(batch, settings)
    following = slice(trained.start + 1, None)

    def by_agent(name: str) -> Tensor:
        columns = [getattr(own, name).view(*batch.is_step.shape, -1) for own in batch.policies]
        return torch.cat(columns, dim=2)

    is_step, weight = by_agent("is_step")[trained], batch.weight[..., None]
    reward, terminated = by_agent("reward")[trained], by_agent("terminated")[following]
    deciding = weight * is_step
    if as_one:
        is_step, terminated = batch.is_step[trained, :, None], batch.terminated[following, :, None]
        reward, deciding = reward.mean(2, keepdim=True), weight * batch.acts[trained] * is_step
    each = (batch.is_live[trained], batch.is_live[following], deciding)
    critics = (reward, settings.gamma * ~terminated, weight * is_step)
    columns = [
        *(by_minibatch(column, count) for column in each),
        *([part.T for part in by_minibatch(column, count)] for column in critics),
    ]
    pairs = zip(batch.policies, policies, strict=True)
    parts = [transition_minibatches(_never_absent(own), settings, p) for own, p in pairs]
    masks = [own.inputs.mask for own in batch.policies]
    cut = [[None] * count if m is None else by_minibatch(m[trained], count) for m in masks]
    return list(map(JointTransitions, zip(*parts, strict=True), zip(*cut, strict=True), *columns))


def _never_absent(batch: Batch) -> Batch:
    """So that every agent's next features come from the very next row."""
    return dataclasses.replace(batch, is_step=torch.ones_like(batch.is_step))
