"""The plan of a run in which a stream is a whole game."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor, nn

from repertory.agent.acting import CPU, State, actor_device, restore
from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.errors import InputError
from repertory.evaluation.play import Scores
from repertory.experience.rows import Array, Field, Rows
from repertory.extend.batch import TeamBatch
from repertory.extend.interface import Algorithm
from repertory.multi_agent.acting import TeamActing
from repertory.multi_agent.ensemble import TeamPolicy, TeamTrainer
from repertory.multi_agent.keys import settled
from repertory.multi_agent.mapping import OWN, Agents, PolicyMapping
from repertory.multi_agent.roles import Role
from repertory.multi_agent.views import Central, Each, Joined, World
from repertory.networks.cnn import images
from repertory.networks.features import Features
from repertory.runs.checkpoint import load_checkpoint
from repertory.spaces.game import DRAW, TeamSpaces


@dataclass(frozen=True, eq=False)
class TeamPlan(Plan):
    spaces: TeamSpaces

    def objection(self, algorithm: Algorithm) -> str | None:
        if algorithm.scope == "alone":
            return "takes no game of several agents"
        if algorithm.scope == "team" and self.spaces.takes_turns:
            return "needs agents that move at once, and these take turns"
        each = ((name, algorithm.objection(own)) for name, own in self.spaces.agents.items())
        return next((f"{objection} for {name}" for name, objection in each if objection), None)

    def with_agents(self, draft: Draft) -> Plan:
        config, spaces = settled(draft, self.config, self.spaces, self.algorithm)
        return replace(self, config=config, spaces=spaces)

    @property
    def lone_plans(self) -> list[Plan]:
        return [role.plan for role in self.roles]

    @cached_property
    def _frozen_plans(self) -> dict[str, Plan]:
        """Of each checkpoint that plays too."""
        assert self.read_plan is not None
        return {source: self.read_plan(*stored) for source, stored in self.spaces.guests.items()}

    @cached_property
    def mapping(self) -> PolicyMapping:
        return PolicyMapping(self.config.agents, self.spaces)

    @cached_property
    def roles(self) -> list[Role]:
        """Of the policies that learn."""
        spaces, context = self.spaces, None
        if self.algorithm.scope == "context":
            context = World(spaces.world) if spaces.world else Joined(spaces)
        roles = []
        for number, (name, agents) in enumerate(self.mapping.learners.items()):
            view = view_of(self.mapping, agents)
            seen = replace(view.spaces, context=context.spaces if context else None)
            config = self.config
            if not images(seen):  # Other agents may have some.
                network = config.network.model_copy(update={"cnn": []})
                config = config.model_copy(update={"network": network})
            plan = Plan(config, seen, self.algorithm, self.settings)
            roles.append(Role(name, number, agents, view, plan, context))
        return roles

    def frozen_roles(self, source: str) -> list[Role]:
        """Those of a checkpoint's policies that play here, each seeing its agents as it used to."""
        wanted, ours = self.mapping.sources[source], self.spaces
        if (other := self._frozen_plans.get(source)) is None:
            return []
        if isinstance(other, TeamPlan):
            theirs = replace(ours, agents=other.spaces.agents)
            if theirs.json != ours.json:
                raise InputError(f"{source} was trained for {theirs}, and this game has {ours}.")
            roles = [role for role in other.roles if set(role.agents) & set(wanted)]
        else:
            for agent in wanted:
                own, its = ours.members[agent], other.spaces
                if (own.observation, own.action) != (its.observation, its.action):
                    raise InputError(
                        f"{source} was trained for {its}, and {ours.names[agent]} has {own}."
                    )
            roles = [Role("", 0, wanted, Each(ours, wanted, identify=False), other)]
        for agent in set(wanted).difference(*(role.agents for role in roles)):
            raise InputError(f"{source} trained no policy for {ours.names[agent]}. Name another.")
        return roles

    def policy(self) -> TeamPolicy:
        frozen = [self.frozen_roles(source) for source in self.mapping.sources]
        return TeamPolicy(self.roles, frozen, self.config.agents.pool)

    def trainer(self, policy: Any) -> Any:
        return TeamTrainer(self.config, policy)

    def acting(self, policy: Any = None, *, on_device: bool = False) -> TeamActing:
        device = actor_device(self.config.collect.device) if on_device else CPU
        return TeamActing(policy or self.policy(), self.mapping, device)

    def encoders(self, policy: TeamPolicy) -> dict[str, Features]:
        return {role.prefix: its_policy.features for role, its_policy in policy.own.members}

    def learning(self, policy: TeamPolicy, saved: State) -> tuple[nn.Module, State]:
        return policy.own, _under("own.", saved)

    def load_frozen(self, policy: TeamPolicy) -> None:
        for source, policy_set in zip(self.mapping.sources, policy.others, strict=False):
            if policy_set.members:
                saved = load_checkpoint(source).parts["policy"]
                for role, frozen in policy_set.members:  # A lone agent's weights have no prefix.
                    restore(frozen, _under(f"own.{role.number}.", saved) or saved)

    def with_rewards(self, batch: TeamBatch, change: Callable[[Tensor, str], Tensor]) -> Any:
        pairs = zip(batch.policies, self.roles, strict=True)
        each = [replace(own, reward=change(own.reward, role.prefix)) for own, role in pairs]
        return replace(batch, policies=each)

    @cached_property
    def moment_sizes(self) -> dict[str, int]:
        returns = {"return": 1} if self.config.normalize.rewards else {}
        sizes, rows = dict(returns), np.zeros((1, 2), self.layout.dtype)
        for role in self.roles:
            lanes = role.lanes(rows, self.is_ours(rows))
            own = returns | {name: lanes[name][0, 0].size for name in role.normalized_fields}
            sizes |= {role.prefix + name: size for name, size in own.items()}
        return sizes

    def scored(self, scores: Scores) -> Scores:
        """An agent's return is NaN where an opponent stood in for the followed policy."""
        counted, agents = self.mapping.followed(np.array(scores.seeds)), np.array(scores.agents)
        returns = (agents * counted).sum(1) / counted.sum(1)
        followed = list(self.mapping.policies.get(self.config.agents.follow or "", ()))
        agents[:, followed] = np.where(counted, agents, np.nan)[:, followed]
        return replace(scores, returns=returns.tolist(), agents=agents.tolist())

    def summed_up(self, agent_returns: Sequence[float]) -> dict[str, dict[str, float]]:
        if not agent_returns:
            return {}
        returns, count = list(agent_returns), len(self.spaces.agents)

        def means(groups: Mapping[str, Agents]) -> dict[str, float]:
            known = {
                name: [r for agent in its for r in returns[agent::count] if not math.isnan(r)]
                for name, its in groups.items()
            }
            return {name: statistics.fmean(values) for name, values in known.items() if values}

        agents = {"agents": means({name: (i,) for i, name in enumerate(self.spaces.names)})}
        return {"teams": means(self.mapping.teams), **agents} if self.mapping.teams else agents

    def is_ours(self, rows: Rows) -> Array:
        """Where the policies that learn were the ones to play, [..., agents]."""
        return np.asarray(self.mapping.in_training(rows[DRAW]) == OWN)

    @cached_property
    def decisions(self) -> tuple[Field, ...]:
        return tuple(
            Field(role.prefix + f.name, f.dtype, (role.view.lanes, *f.shape))
            for role in self.roles
            for f in role.outputs
        )

    @property
    def state_size(self) -> int:
        return sum(role.view.lanes * role.plan.state_size for role in self.roles)

    @cached_property
    def normalized_fields(self) -> list[str]:
        """Each role has its own."""
        return []


def _under(prefix: str, state: State) -> State:
    return {name.removeprefix(prefix): a for name, a in state.items() if name.startswith(prefix)}


def view_of(mapping: PolicyMapping, agents: Agents) -> Each | Central:
    if mapping.config.policies == "central":
        return Central(mapping.spaces)
    return Each(mapping.spaces, agents, mapping.config.identify)
