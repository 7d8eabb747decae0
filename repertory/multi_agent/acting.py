"""Runs all the policies of a game, each with one call for all of its agents in all copies."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from repertory.agent.acting import CPU, Acting
from repertory.config.schema import RANDOM
from repertory.experience.rows import FIRST, Array
from repertory.multi_agent.ensemble import TeamPolicy
from repertory.multi_agent.mapping import OWN, PolicyMapping
from repertory.multi_agent.roles import Role
from repertory.multi_agent.views import Central
from repertory.spaces.agent import Observations
from repertory.spaces.game import ACTS, DRAW, FLAGS

_STEPS = 0
"""The column of the carry that counts an episode's steps."""


@dataclass(frozen=True)
class PolicyRunner:
    policy_set: int
    role: Role
    acting: Acting
    explores: bool
    """In training. A frozen policy plays as it does when it is evaluated."""
    carry: slice
    held: dict[str, slice]
    """Where the carry keeps its lanes' latest outputs, which a lane that waits stores again."""


class TeamActing(Acting):
    def __init__(
        self, policy: TeamPolicy, mapping: PolicyMapping, device: torch.device = CPU
    ) -> None:
        self._policy = policy
        self._mapping = mapping
        self._carry_size = _STEPS + 1
        self._runners = []
        for number, policy_set in enumerate([policy.own, *policy.others]):
            for role, its_policy in policy_set.members:
                acting = Acting(
                    its_policy, role.plan.spaces, None, device, role.plan.is_traced(device)
                )
                lanes = role.view.lanes
                sizes = {field.name: math.prod(field.shape) for field in role.plan.decisions}
                sizes = sizes | {"state": role.plan.state_size} if number == OWN else {}
                held = {name: self._reserve(lanes * size) for name, size in sizes.items() if size}
                carry = self._reserve(lanes * acting.empty_carry(1).size)
                explores = not OWN < number <= len(mapping.sources)
                self._runners.append(PolicyRunner(number, role, acting, explores, carry, held))

    def explore(
        self, observations: Observations, carry: Array, streams: Tensor
    ) -> tuple[dict[str, Array], Array]:
        policy_sets = self._mapping.in_training(observations[DRAW])
        action, carry = self._act(observations, carry, policy_sets, streams)
        outputs, states = {"action": action}, []
        for runner in self._runners:
            role, held = runner.role, runner.held
            if runner.policy_set != OWN:
                continue
            for field in role.plan.decisions:
                shape = (len(carry), role.view.lanes, *field.shape)
                outputs[role.prefix + field.name] = carry[:, held[field.name]].reshape(shape)
            if "state" in held:
                states.append(carry[:, held["state"]])
        if states:
            outputs["state"] = np.hstack(states)
        return outputs, carry

    def exploit(self, observations: Observations, carry: Array) -> tuple[Array, Array]:
        return self._act(observations, carry, self._mapping.in_contest(observations[DRAW]), None)

    def act_as_trained(
        self, observations: Observations, carry: Array, streams: Tensor | None
    ) -> tuple[Array, Array]:
        policy_sets = np.broadcast_to(self._mapping.as_trained, observations[FLAGS].shape)
        return self._act(observations, carry, policy_sets, streams)

    def _act(
        self, observations: Observations, carry: Array, policy_sets: Array, streams: Tensor | None
    ) -> tuple[Array, Array]:
        spaces, carry = self._mapping.spaces, carry.copy()
        policy_sets = np.where(observations[FLAGS] & ACTS, policy_sets, -1)
        if RANDOM in self._mapping.sources:
            # From the episodes and how far they are, so that a seed repeats them.
            rng = np.random.default_rng([*observations[DRAW].tolist(), int(carry[:, _STEPS].sum())])
            carry[:, _STEPS] += 1
            action = spaces.random_actions(observations, rng)
        else:
            action = np.zeros((len(carry), *spaces.action_field.shape), np.float32)
        for runner in self._runners:
            role = runner.role
            plays = policy_sets[:, role.agents] == runner.policy_set
            is_central = isinstance(role.view, Central)
            if plays.any() or (is_central and runner.policy_set == OWN):
                lanes = np.ones((len(carry), 1), np.bool_) if is_central else plays
                chosen = role.view.actions(
                    self._perform(runner, observations, carry, lanes, streams)
                )
                for agent, its_action, where in zip(role.agents, chosen, plays.T, strict=True):
                    np.copyto(
                        action[:, spaces.action_parts[agent]], its_action, where=where[:, None]
                    )
        return action, carry

    def _perform(
        self,
        runner: PolicyRunner,
        observations: Observations,
        carry: Array,
        lanes: Array,
        streams: Tensor | None,
    ) -> Array:
        """The actions, [copies, lanes, ...], of the lanes that are set. It updates the carry."""
        role = runner.role
        seen = {name: array[lanes] for name, array in role.view.observations(observations).items()}
        theirs = carry[:, runner.carry].reshape(*lanes.shape, -1)
        if theirs.size and not isinstance(role.view, Central):
            theirs[lanes & (observations[FLAGS][:, role.agents] & FIRST != 0)] = 0
        if streams is not None and runner.explores:
            numbers = torch.from_numpy(streams.numpy()[np.nonzero(lanes)[0]])
            outputs, theirs[lanes] = runner.acting.explore(seen, theirs[lanes], numbers)
            for name, part in runner.held.items():
                held = carry[:, part].reshape(*lanes.shape, -1)
                held[lanes] = outputs[name].reshape(len(numbers), -1)
            chosen = outputs["action"]
        else:
            chosen, theirs[lanes] = runner.acting.exploit(seen, theirs[lanes])
        action = np.zeros((*lanes.shape, *chosen.shape[1:]), np.float32)
        action[lanes] = chosen
        return action

    def _reserve(self, size: int) -> slice:
        self._carry_size += size
        return slice(self._carry_size - size, self._carry_size)
