"""A game's trained policies."""

from collections.abc import Mapping
from typing import Any, NoReturn

from gymnasium.spaces import Dict

from repertory.agent.trained import PASS_THE_MASK, TrainedPolicy
from repertory.envs.games.joint_rows import AgentColumns
from repertory.envs.outputs.values import non_finite
from repertory.errors import BadValue, InputError, suggestion
from repertory.spaces.agent import MASK
from repertory.spaces.game import ACTS, FLAGS, TeamSpaces


class TrainedTeam(TrainedPolicy):
    """For a game. Its spaces are Dicts by the agents' names."""

    _spaces: TeamSpaces

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        agents = self._spaces.agents.items()
        self.observation_space = Dict([(name, own.observation) for name, own in agents])
        self.action_space = Dict([(name, own.env_action) for name, own in agents])

    def act(self, observation: Any, *, explore: bool = False, action_mask: Any = None) -> Any:
        """An action for each agent that has an observation, as a dict or a list like the one given.

        `action_mask` is likewise by agent, with the masks from `info`.
        """
        spaces, given = self._spaces, self._by_agent(observation, "observation")
        masks = {} if action_mask is None else self._by_agent(action_mask, "action_mask")
        for name in (spaces.names[agent] for agent in given.keys() - masks.keys()):
            if name in self.config.env.masked_agents:
                raise InputError(f"{name} was trained with masks. {PASS_THE_MASK}")
        observations = spaces.empty_observations(1)
        observations[FLAGS][0] = [ACTS * (agent in given) for agent in range(len(spaces.names))]
        try:
            for agent, (_, seen) in given.items():
                own = spaces.of_agent(agent, observations)
                info = {MASK: masks[agent][1]} if agent in masks else None
                columns = AgentColumns(spaces.names[agent], spaces.members[agent], own)
                columns.write(0, seen, info, is_checked=True)
                if bad := non_finite(own):
                    raise BadValue(f"{spaces.names[agent]}: {bad[0]}")
        except BadValue as error:
            raise InputError(str(error)) from None
        each = self._actions(observations, explore)
        actions = {key: each[agent][0] for agent, (key, _) in given.items()}
        if isinstance(observation, Mapping):
            return actions
        return [actions.get(agent) for agent in range(len(each))]

    def act_batch(self, observations: Any, **_: Any) -> NoReturn:
        raise InputError("act_batch is for one agent. In a game, `act` takes all agents at once.")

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
