"""Runs all the policies of a game, each with one call for all of its agents in all copies."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from repertory.agent.acting import Acting
from repertory.config.schema import RANDOM
from repertory.envs.random_actions import random_actions
from repertory.experience.rows import FIRST, Array
from repertory.multi_agent.ensemble import TeamPolicy
from repertory.multi_agent.mapping import OWN, Cast
from repertory.multi_agent.roles import Role
from repertory.multi_agent.views import Central
from repertory.spaces.agent import Observations
from repertory.spaces.game import ACTS, DRAW, FLAGS

_STEPS = 0
"""The column of the carry that counts an episode's steps."""


@dataclass(frozen=True)
class Performer:
    troupe: int
    role: Role
    acting: Acting
    explores: bool
    """In training. A frozen policy plays as it does when it is evaluated."""
    carry: slice
    held: dict[str, slice]
    """Where the carry keeps its lanes' latest outputs, which a lane that waits stores again."""


class TeamActing(Acting):
    def __init__(self, policy: TeamPolicy, cast: Cast) -> None:
        self._policy = policy
        self._cast = cast
        self._carry_size = _STEPS + 1
        self._performers = []
        for number, troupe in enumerate([policy.own, *policy.others]):
            for role, its_policy in troupe.members:
                acting, lanes = Acting(its_policy, role.plan.spaces), role.view.lanes
                sizes = {field.name: math.prod(field.shape) for field in role.outputs}
                sizes = sizes | {"state": role.plan.state_size} if number == OWN else {}
                held = {name: self._reserve(lanes * size) for name, size in sizes.items() if size}
                carry = self._reserve(lanes * acting.empty_carry(1).size)
                explores = not OWN < number <= len(cast.sources)
                self._performers.append(Performer(number, role, acting, explores, carry, held))

    def explore(
        self, observations: Observations, carry: Array, streams: Tensor
    ) -> tuple[dict[str, Array], Array]:
        troupes = self._cast.in_training(observations[DRAW])
        action, carry = self._act(observations, carry, troupes, streams)
        outputs, states = {"action": action}, []
        for performer in self._performers:
            role, held = performer.role, performer.held
            for field in role.outputs if held else ():
                shape = (len(carry), role.view.lanes, *field.shape)
                outputs[role.prefix + field.name] = carry[:, held[field.name]].reshape(shape)
            states += [carry[:, held["state"]]] if "state" in held else []
        return outputs | ({"state": np.hstack(states)} if states else {}), carry

    def exploit(self, observations: Observations, carry: Array) -> tuple[Array, Array]:
        return self._act(observations, carry, self._cast.in_contest(observations[DRAW]), None)

    def act_as_trained(
        self, observations: Observations, carry: Array, explore: bool
    ) -> tuple[Array, Array]:
        """With no opponent or past version in any agent's place."""
        troupes = np.broadcast_to(self._cast.as_trained, observations[FLAGS].shape)
        streams = torch.zeros(len(carry), dtype=torch.int64) if explore else None
        return self._act(observations, carry, troupes, streams)

    def _act(
        self, shown: Observations, carry: Array, troupes: Array, streams: Tensor | None
    ) -> tuple[Array, Array]:
        """It explores if it is given the streams' numbers."""
        spaces, carry = self._cast.spaces, carry.copy()
        troupes = np.where(shown[FLAGS] & ACTS, troupes, -1)
        if RANDOM in self._cast.sources:
            # From the episodes and how far they are, so that a seed repeats them.
            rng = np.random.default_rng([*shown[DRAW].tolist(), int(carry[:, _STEPS].sum())])
            carry[:, _STEPS] += 1
            action = random_actions(spaces, shown, rng)
        else:
            action = np.zeros((len(carry), *spaces.action_field.shape), np.float32)
        for performer in self._performers:
            role = performer.role
            plays = troupes[:, role.agents] == performer.troupe
            is_central = isinstance(role.view, Central)
            if plays.any() or (is_central and performer.troupe == OWN):
                lanes = np.ones((len(carry), 1), np.bool_) if is_central else plays
                chosen = role.view.actions(self._perform(performer, shown, carry, lanes, streams))
                for agent, its_action, where in zip(role.agents, chosen, plays.T, strict=True):
                    np.copyto(
                        action[:, spaces.action_parts[agent]], its_action, where=where[:, None]
                    )
        return action, carry

    def _perform(
        self,
        performer: Performer,
        shown: Observations,
        carry: Array,
        lanes: Array,
        streams: Tensor | None,
    ) -> Array:
        """The actions, [copies, lanes, ...], of the lanes that are set. It updates the carry."""
        role = performer.role
        seen = {name: array[lanes] for name, array in role.view.observations(shown).items()}
        theirs = carry[:, performer.carry].reshape(*lanes.shape, -1)
        if theirs.size and not isinstance(role.view, Central):
            theirs[lanes & (shown[FLAGS][:, role.agents] & FIRST != 0)] = 0
        if streams is not None and performer.explores:
            numbers = torch.from_numpy(streams.numpy()[np.nonzero(lanes)[0]])
            outputs, theirs[lanes] = performer.acting.explore(seen, theirs[lanes], numbers)
            for name, part in performer.held.items():
                held = carry[:, part].reshape(*lanes.shape, -1)
                held[lanes] = outputs[name].reshape(len(numbers), -1)
            chosen = outputs["action"]
        else:
            chosen, theirs[lanes] = performer.acting.exploit(seen, theirs[lanes])
        action = np.zeros((*lanes.shape, *chosen.shape[1:]), np.float32)
        action[lanes] = chosen
        return action

    def _reserve(self, size: int) -> slice:
        self._carry_size += size
        return slice(self._carry_size - size, self._carry_size)
