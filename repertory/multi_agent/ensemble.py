"""All the networks of a game as one policy and one trainer, which is what the services handle."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from repertory.config.schema import Config
from repertory.extend.batch import TeamBatch
from repertory.extend.interface import Clock, Update
from repertory.multi_agent.roles import Role


class PolicySet(nn.Module):
    """A policy for each of some roles."""

    def __init__(self, roles: Sequence[Role]) -> None:
        super().__init__()
        self.members = [(role, role.plan.policy()) for role in roles]
        for role, policy in self.members:
            self.add_module(str(role.number), policy)


class TeamPolicy(nn.Module):
    """Frozen policies and past versions are published with those that learn."""

    def __init__(self, own: Sequence[Role], frozen: Sequence[Sequence[Role]], pool: int) -> None:
        super().__init__()
        self.own = PolicySet(own)
        self.others = [PolicySet(roles) for roles in (*frozen, *[own] * pool)]
        self.guests = nn.ModuleList(self.others[: len(frozen)]).requires_grad_(False)
        self.pool = nn.ModuleList(self.others[len(frozen) :]).requires_grad_(False)


class TeamTrainer(nn.Module):
    def __init__(self, config: Config, policy: TeamPolicy) -> None:
        super().__init__()
        self._every = config.agents.pool_every
        # In a tuple, so that the checkpoint does not hold them twice.
        self._policy_sets = (policy.own, *policy.pool)
        self.pooled_at = nn.Buffer(torch.zeros(len(policy.pool), dtype=torch.int64, device="cpu"))
        for past in policy.pool:
            past.load_state_dict(policy.own.state_dict())
        members, plan = policy.own.members, policy.own.members[0][0].plan
        self._trainers: dict[str, Any] = {}
        if plan.algorithm.scope == "team":
            team = [(its_policy, role.view.lanes) for role, its_policy in members]
            self.team = plan.algorithm.make_trainer(plan.settings, config, team)
        else:
            for role, its_policy in members:
                trainer = self._trainers[role.name] = role.plan.trainer(its_policy)
                self.add_module(f"{role.number}-{role.name.replace('.', '_')}", trainer)

    def update(self, batch: TeamBatch, clock: Clock) -> Update:
        step: Any = self._update_each if self._trainers else self.team.update
        update: Update = step(batch, clock)
        own, *pool = self._policy_sets
        if pool and clock.env_steps // self._every > int(self.pooled_at.max()) // self._every:
            oldest = int(self.pooled_at.argmin())
            self.pooled_at[oldest] = clock.env_steps
            pool[oldest].load_state_dict(own.state_dict())
        return update

    def _update_each(self, batch: TeamBatch, clock: Clock) -> Update:
        pairs = zip(self._trainers.items(), batch.policies, strict=True)
        updates = {name: trainer.update(own, clock) for (name, trainer), own in pairs}
        metrics = {
            f"{name}/{key}" if len(updates) > 1 else key: value
            for name, update in updates.items()
            for key, value in update.metrics.items()
        }
        windows = batch.is_step.shape[1]
        errors = [u.errors.view(windows, -1) for u in updates.values() if u.errors is not None]
        worst = torch.cat(errors, dim=1).amax(1) if errors else None
        return Update(max(update.gradient_steps for update in updates.values()), metrics, worst)
