"""A trained policy, loaded from a run's checkpoint."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Dict

from repertory.agent.acting import Acting, restore
from repertory.agent.plan import Plan
from repertory.envs.infos import checked_mask
from repertory.envs.joint_rows import AgentColumns
from repertory.envs.values import BadValue, check_observation, non_finite
from repertory.errors import InputError, suggestion
from repertory.multi_agent.acting import TeamActing
from repertory.planning.resolve import stored_plan
from repertory.runs.checkpoint import Checkpoint, checkpoint_path
from repertory.spaces.agent import MASK
from repertory.spaces.game import ACTS, FLAGS, TeamSpaces, read_spaces


class TrainedPolicy:
    """Takes raw observations and gives actions that the environment accepts, on the CPU."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        plan, self._acting = acting_from(checkpoint)
        self._spaces = plan.spaces
        self.config = plan.config
        self.observation_space = plan.spaces.observation
        self.action_space = plan.spaces.action
        self._carry = self._acting.empty_carry(1)

    def act(self, observation: Any, *, explore: bool = False, action_mask: Any = None) -> Any:
        """The action for one observation: the best known, or with `explore` as in training.

        `action_mask` is the one from `info`, for a run that trained with those.
        """
        spaces = self._spaces
        if action_mask is not None and spaces.mask != MASK:
            raise InputError(f"This run had no {MASK} in `info`, so `act` takes none.")
        try:
            check_observation(spaces.leaves, observation, ())
            batch = {
                leaf.name: np.array([leaf.pick(observation)], leaf.field.dtype)
                for leaf in spaces.leaves
            }
            if spaces.mask == MASK:
                given = np.ones(spaces.mask_size) if action_mask is None else action_mask
                batch[MASK] = checked_mask(given, spaces.mask_size)[None]
        except BadValue as error:
            raise InputError(str(error)) from None
        if bad := non_finite(batch):
            raise InputError(str(bad[0]))
        if explore:
            first_stream = torch.zeros(1, dtype=torch.int64)
            outputs, self._carry = self._acting.explore(batch, self._carry, first_stream)
            actions = outputs["action"]
        else:
            actions, self._carry = self._acting.exploit(batch, self._carry)
        return spaces.for_env(actions)[0]

    def reset(self) -> None:
        """Forgets the episode so far. A policy with an LSTM needs this before each new one."""
        self._carry = self._acting.empty_carry(1)


class TrainedTeam(TrainedPolicy):
    """For a game. Its spaces are Dicts by the agents' names."""

    _spaces: TeamSpaces
    _acting: TeamActing

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        agents = self._spaces.agents.items()
        self.observation_space = Dict([(name, own.observation) for name, own in agents])
        self.action_space = Dict([(name, own.action) for name, own in agents])

    def act(self, observation: Any, *, explore: bool = False, action_mask: Any = None) -> Any:
        """An action for each agent that has an observation, as a dict or a list like the one given.

        `action_mask` is likewise by agent, with the masks from `info`.
        """
        spaces, given = self._spaces, self._by_agent(observation, "observation")
        masks = {} if action_mask is None else self._by_agent(action_mask, "action_mask")
        shown = spaces.empty_observations(1)
        shown[FLAGS][0] = [ACTS * (agent in given) for agent in range(len(spaces.names))]
        try:
            for agent, (_, seen) in given.items():
                own = spaces.of_agent(agent, shown)
                info = {MASK: masks[agent][1]} if agent in masks else None
                AgentColumns(spaces.names[agent], spaces.members[agent], own).show(
                    0, seen, info, True
                )
                if bad := non_finite(own):
                    raise BadValue(f"{spaces.names[agent]}: {bad[0]}")
        except BadValue as error:
            raise InputError(str(error)) from None
        joint, self._carry = self._acting.act_as_trained(shown, self._carry, explore)
        each = spaces.each_for_env(joint)
        actions = {key: each[agent][0] for agent, (key, _) in given.items()}
        if isinstance(observation, Mapping):
            return actions
        return [actions.get(agent) for agent in range(len(each))]

    def _by_agent(self, values: Any, what: str) -> dict[int, tuple[Any, Any]]:
        """By each present agent's number, the key that it was given under and its value."""
        names = self._spaces.names
        if isinstance(values, list | tuple) and len(values) == len(names):
            return {i: (i, value) for i, value in enumerate(values) if value is not None}
        if not isinstance(values, Mapping):
            raise InputError(f"{what} must be a dict by agent, or a list of {len(names)}.")
        for key in values:
            if str(key) not in names:
                raise InputError(f"{what}: there is no agent {key}. {suggestion(str(key), names)}")
        return {names.index(str(k)): (k, value) for k, value in values.items() if value is not None}


def load(path: str | os.PathLike[str], *, checkpoint: str | None = None) -> TrainedPolicy:
    """Loads one of a run's checkpoints, by default the best if one has been scored.

    `path` may also be a checkpoint's file. The environment's code is not needed.
    """
    saved = Checkpoint.load(checkpoint_path(Path(path), checkpoint))
    is_game = isinstance(read_spaces(saved.spaces), TeamSpaces)
    return TrainedTeam(saved) if is_game else TrainedPolicy(saved)


def acting_from(checkpoint: Checkpoint) -> tuple[Plan, Acting]:
    plan = stored_plan(checkpoint.config, checkpoint.spaces)
    restore(policy := plan.policy(), checkpoint.parts["policy"])
    return plan, plan.acting(policy)
