"""Critics that see a whole team, and the minibatches that they learn from."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from repertory.config.schema import Config, Reference
from repertory.errors import InputError
from repertory.extend.batch import Batch, TeamBatch
from repertory.extend.interface import Policy
from repertory.extend.settings import OffPolicySettings
from repertory.extend.transitions import (
    Transitions,
    by_minibatch,
    minibatches,
    trained_rows,
)
from repertory.networks.mlp import MLP
from repertory.system.user_code import check_arguments, find_callable, users_code


@dataclass(slots=True)
class JointStep:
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
        pairs = [part.states.encode() for part in self.parts]
        return [now for now, _ in pairs], [following for _, following in pairs]

    def joined(self, by_policy: Sequence[Tensor]) -> Tensor:
        """[B, the sizes of all agents together]."""
        return torch.cat([part.reshape(len(self.live), -1) for part in by_policy], dim=1)


def joint_steps(
    batch: TeamBatch, settings: OffPolicySettings, policies: Sequence[Policy], as_one: bool
) -> list[JointStep]:
    """`as_one` is for a single critic, of the mean reward until the game ends."""
    count, trained = settings.updates_per_fetch, trained_rows(batch.policies[0], settings)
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
    parts = zip(*(minibatches(_never_absent(own), settings, p) for own, p in pairs), strict=True)
    masks = [own.inputs.mask for own in batch.policies]
    cut = [[None] * count if m is None else by_minibatch(m[trained], count) for m in masks]
    return list(map(JointStep, parts, zip(*cut, strict=True), *columns))


def _never_absent(batch: Batch) -> Batch:
    """So that every agent's next features come from the very next row."""
    return dataclasses.replace(batch, is_step=torch.ones_like(batch.is_step))


class CentralCritics(nn.Module):
    """One for each agent, as one batched product, or one for the team. Each sees all agents."""

    def __init__(
        self, sizes: Sequence[tuple[int, int]], config: Config, as_one: bool, own: Reference | None
    ) -> None:
        """`sizes` are those of each agent's features and action."""
        super().__init__()
        if as_one and len(config.agents.teams) > 1:
            raise InputError("algo.team_critic cannot serve several agents.teams. Remove one.")
        if not (own or config.network.hidden):
            raise InputError(
                "network.hidden is empty, and the critics need a layer in which to combine states "
                "and actions. Give it one, such as [128]."
            )
        self._count = 1 if as_one else len(sizes)
        agents = torch.arange(len(sizes))
        feature_owner, action_owner = map(agents.repeat_interleave, torch.tensor(sizes).T)
        self.feature_owner = nn.Buffer(feature_owner, persistent=False)
        self.action_owner = nn.Buffer(action_owner, persistent=False)
        self.may_change = nn.Buffer((action_owner == agents[:, None])[:, None], persistent=False)
        states, actions = len(feature_owner) + len(sizes), len(action_owner)
        self.networks: nn.Module = (
            nn.ModuleList(_own_critic(own, states, actions) for _ in range(self._count))
            if own
            else MLP(states + actions, 1, config.network, self._count)
        )

    def forward(self, features: Tensor, actions: Tensor, live: Tensor) -> Tensor:
        """[critics, B]. `actions` may differ by critic. Agents that are not live are zeros."""
        state = torch.cat([features * live[:, self.feature_owner], live], dim=1)
        actions = actions * live[:, self.action_owner]
        if isinstance(self.networks, nn.ModuleList):
            pairs = zip(self.networks, actions.expand(self._count, -1, -1), strict=True)
            return torch.stack([own(state.clone(), a.clone()).view(-1) for own, a in pairs])
        joined = torch.cat([state.expand(*actions.shape[:-1], -1), actions], dim=-1)
        value: Tensor = self.networks(joined).squeeze(2)
        return value

    def after_change(
        self, features: Tensor, taken: Tensor, chosen: Tensor, live: Tensor, changes: Tensor
    ) -> Tensor:
        """Each critic's value with its agent's `chosen` action; a team's, with all that change."""
        where = changes[:, self.action_owner] if self._count == 1 else self.may_change
        return self.forward(features, torch.where(where, chosen, taken), live)


def _own_critic(reference: Reference, states: int, actions: int) -> nn.Module:
    make = find_callable(reference.id)
    check_arguments(make, reference.kwargs, "algo.critic_module.kwargs", given=2)
    with users_code(f"Trying {reference.id}"):
        module = make(states, actions, **reference.kwargs)
        if not isinstance(module, nn.Module):
            raise InputError(f"algo.critic_module: {reference.id} must make a torch.nn.Module.")
        with torch.no_grad():
            trial: Any = module.eval()(torch.zeros(2, states), torch.zeros(2, actions))
    if not (isinstance(trial, Tensor) and trial.numel() == 2):
        raise InputError(f"algo.critic_module: {reference.id} must return one value for each row.")
    return module.train()
