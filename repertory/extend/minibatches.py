"""Cuts a batch into minibatches, whatever the network: of a rollout, or of transitions."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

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
    """Shuffled minibatches of a queue's batch, each of about `size` rows over all learners.

    The columns are [rows, windows, ...], and so are their parts. A recurrent network gets whole
    windows.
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
class _EncodedStates:
    """The states for a torso without parameters, which encodes all minibatches at once."""

    features: Tensor
    next_features: Tensor

    def encode(self) -> tuple[Tensor, Tensor]:
        return self.features, self.next_features

    def encode_next(self, torso: Torso) -> Tensor:
        return self.next_features


@dataclass(slots=True)
class _StatePairs:
    """The states for a torso that is not recurrent, and so can skip the rows in between."""

    policy: Policy
    now: Inputs
    following: Inputs

    def encode(self) -> tuple[Tensor, Tensor]:
        return self.policy.encode(self.now), self.encode_next(self.policy.torso)

    @torch.no_grad()
    def encode_next(self, torso: Torso) -> Tensor:
        return self.policy.unroll(self.following, torso)[0]


@dataclass(slots=True)
class _StateSequences:
    """The states for a recurrent torso. The first rows only refresh its stale stored state."""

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


_States = _EncodedStates | _StatePairs | _StateSequences


class Step(NamedTuple):
    """What a single step led to."""

    features: Tensor
    reward: Tensor
    discount: Tensor


@dataclass(slots=True)
class Transitions:
    """One minibatch. Its tensors are flat: [rows * windows, ...]."""

    _states: _States
    one_step: Callable[[], Step]
    """Gives the first of the n steps."""
    next_mask: Tensor | None
    action: Tensor
    reward: Tensor
    """The discounted sum of up to n rewards."""
    discount: Tensor
    """The factor on the next state's value. 0 after a termination, or if the row is no step."""
    weight: Tensor
    """The factor on each row's loss. 0 if the row is no step."""
    mask: Tensor | None

    def encode(self) -> tuple[Tensor, Tensor]:
        """The features that the actions were taken on, and without gradients the next ones."""
        return self._states.encode()

    def encode_next(self, torso: Torso) -> Tensor:
        """The next features by a target network's torso."""
        return self._states.encode_next(torso)

    @torch.no_grad()
    def change_from(self, features: Tensor) -> Tensor:
        """What one step added to the features that `encode` gave. 0 if the row is no step."""
        return torch.where(self.weight[:, None] > 0, self.one_step().features - features, 0)

    def encoded(self) -> "Transitions":
        """The same minibatch with its features computed once, all by the policy's own torso."""
        states, step = _EncodedStates(*self.encode()), self.one_step()
        return dataclasses.replace(self, _states=states, one_step=lambda: step)

    def with_first_rows(self, action: Tensor, step: Step) -> "Transitions":
        """The minibatch, but from its first states these actions lead to these single steps."""

        def joined(first: Tensor, whole: Tensor) -> Tensor:
            return torch.cat([first, whole[len(first) :]])

        features, next_features = self.encode()
        steps = Step(*map(joined, step, self.one_step()))
        return dataclasses.replace(
            self,
            _states=_EncodedStates(features, joined(step.features, next_features)),
            one_step=lambda: steps,
            action=joined(action, self.action),
            reward=joined(step.reward, self.reward),
            discount=joined(step.discount, self.discount),
        )


def transition_minibatches(
    batch: Batch, settings: OffPolicySettings, policy: Policy
) -> list[Transitions]:
    """A buffer's batch as n-step transitions, in a minibatch for each gradient step.

    Each has `action`, `reward`, `discount`, `weight`, `mask` and `next_mask`. Its `encode()` gives
    the features and the next ones, and `encode_next(torso)` the latter by a target network.
    """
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

    is_step = batch.is_step[trained]
    actions = _by_minibatch(batch.action[trained], count)
    rewards = _by_minibatch(reward, count)
    discounts = _by_minibatch(torch.where(is_step, discount, 0), count)
    weights = _by_minibatch(torch.where(is_step, batch.weight, 0), count)
    masks: Sequence[Tensor | None] = [None] * count
    next_masks = masks
    if inputs.mask is not None:
        masks = _by_minibatch(inputs.mask[trained], count)
        next_masks = _by_minibatch(_at(inputs.mask, start + reach), count)
    states = _states(policy, inputs, reach, start, settings)

    @cache  # Most algorithms never ask for these.
    def single_steps() -> tuple[Sequence[_States], Sequence[Tensor], Sequence[Tensor]]:
        if settings.n_step == 1:
            return states, rewards, discounts
        next_row = torch.arange(1, len(reach) + 1, device=reach.device)[:, None].expand_as(reach)
        goes_on = is_step & ~_at(batch.terminated, start + next_row)
        return (
            _states(policy, inputs, next_row, start, settings),
            _by_minibatch(torch.where(is_step, batch.reward[trained], 0), count),
            _by_minibatch(torch.where(goes_on, settings.gamma, 0), count),
        )

    def one_step(number: int) -> Step:
        after, rewards, discounts = single_steps()
        return Step(after[number].encode_next(policy.torso), rewards[number], discounts[number])

    one_steps = [partial(one_step, number) for number in range(count)]
    columns = next_masks, actions, rewards, discounts, weights, masks
    return list(map(Transitions, states, one_steps, *columns))


def _by_minibatch(column: Tensor, count: int) -> Sequence[Tensor]:
    """[rows, windows, ...] as `count` flat parts, each with its share of the windows."""
    return torch.unflatten(column, 1, (count, -1)).transpose(0, 1).flatten(1, 2).unbind()


def _states(
    policy: Policy, inputs: Inputs, reach: Tensor, burn_in: int, settings: OffPolicySettings
) -> Sequence[_States]:
    count = settings.updates_per_fetch
    shift = partial(shifted, spaces=policy.features.spaces, most=settings.random_shift)
    if inputs.state is not None:
        parts = zip(shift(inputs).split(count), reach.chunk(count, dim=1), strict=True)
        return [_StateSequences(policy, *part, burn_in) for part in parts]
    now = shift(inputs.rows(0, 1))
    following = shift(inputs.map(lambda tensor: _at(tensor, reach)))
    if policy.torso.only_joins:
        features, next_features = policy.encode(now), policy.encode(following)
        return list(map(_EncodedStates, features.chunk(count), next_features.chunk(count)))
    pairs = zip(now.split(count), following.split(count), strict=True)
    return [_StatePairs(policy, *pair) for pair in pairs]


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
    def masks(self) -> list[Tensor | None]:
        return [part.mask for part in self.parts]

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
    """A game's batch as a minibatch of joint steps for each gradient step, for `CentralCritics`.

    `as_one` is for a single critic, of the agents' mean reward until the game ends.
    """
    count, trained = settings.updates_per_fetch, trained_rows(batch, settings)
    following = slice(trained.start + 1, None)

    def by_agent(name: str) -> Tensor:
        columns = [getattr(own, name).view(*batch.is_step.shape, -1) for own in batch.policies]
        return torch.cat(columns, dim=2)

    weight = batch.weight[..., None]
    reward = by_agent("reward")[trained]
    if as_one:
        reward = reward.mean(2, keepdim=True)
        is_step = batch.is_step[trained, :, None]
        terminated = batch.terminated[following, :, None]
        decides = batch.acts[trained] & is_step
    else:
        is_step = decides = by_agent("is_step")[trained]
        terminated = by_agent("terminated")[following]

    live = _by_minibatch(batch.is_live[trained], count)
    next_live = _by_minibatch(batch.is_live[following], count)
    deciding = _by_minibatch(torch.where(decides, weight, 0), count)
    rewards = _by_minibatch(reward, count)
    discounts = _by_minibatch(torch.where(terminated, 0, settings.gamma), count)
    weights = _by_minibatch(torch.where(is_step, weight, 0), count)
    by_policy = [
        transition_minibatches(_never_absent(own), settings, policy)
        for own, policy in zip(batch.policies, policies, strict=True)
    ]
    return [
        JointTransitions(
            parts, live[i], next_live[i], deciding[i], rewards[i].T, discounts[i].T, weights[i].T
        )
        for i, parts in enumerate(zip(*by_policy, strict=True))
    ]


def _never_absent(batch: Batch) -> Batch:
    """Makes every row a step, so that each agent's next features come from the very next row."""
    return dataclasses.replace(batch, is_step=torch.ones_like(batch.is_step))
