"""Cuts a game's batch into minibatches for critics that see all agents."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from repertory.extend.batch import Batch, TeamBatch
from repertory.extend.interface import Policy
from repertory.extend.minibatches import (
    Transitions,
    by_minibatch,
    trained_rows,
    transition_minibatches,
)
from repertory.extend.settings import OffPolicySettings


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
    parts = zip(
        *(transition_minibatches(_never_absent(own), settings, p) for own, p in pairs), strict=True
    )
    masks = [own.inputs.mask for own in batch.policies]
    cut = [[None] * count if m is None else by_minibatch(m[trained], count) for m in masks]
    return list(map(JointTransitions, parts, zip(*cut, strict=True), *columns))


def _never_absent(batch: Batch) -> Batch:
    """So that every agent's next features come from the very next row."""
    return dataclasses.replace(batch, is_step=torch.ones_like(batch.is_step))
