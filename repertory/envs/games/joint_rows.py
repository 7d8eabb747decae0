"""Turns what a game's agents are shown and paid into the one row that they share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from repertory.config.schema import EnvConfig
from repertory.envs.games.interface import Turn
from repertory.envs.outputs.guard import guard_for
from repertory.envs.outputs.infos import Infos
from repertory.envs.outputs.masks import checked_mask
from repertory.envs.outputs.values import check_observation, scalar_reward
from repertory.errors import BadValue
from repertory.experience.rows import FINAL, FIRST, TERMINATED, TRUNCATED, Array
from repertory.spaces.agent import MASK, Observations, Spaces
from repertory.spaces.game import ACTS, DRAW, EARNED, FLAGS, RETURNS, WAITS, TeamSpaces


class AgentColumns:
    """Where one agent's observations go. They stay there until it is shown others."""

    def __init__(
        self, name: str, spaces: Spaces, shown: Observations, config: EnvConfig | None = None
    ) -> None:
        self._guard = config and guard_for(spaces, config, name)
        self._name = name
        self._spaces = spaces
        self._targets = [(leaf, shown[leaf.name]) for leaf in spaces.leaves]
        self._masks = shown.get(MASK)
        self._has_had_mask = False

    def show(self, copy: int, observation: Any, info: Any, is_checked: bool) -> None:
        try:
            if is_checked:
                check_observation(self._spaces.leaves, observation, ())
            for leaf, array in self._targets:
                array[copy] = leaf.pick(observation)
            if self._guard:
                self._guard.see(observation)
            if self._masks is not None:
                if isinstance(info, dict) and info.get(MASK) is not None:
                    self._masks[copy] = checked_mask(info[MASK], self._spaces)
                    self._has_had_mask = True
                elif self._has_had_mask:
                    self._masks[copy] = True
        except BadValue as error:
            raise BadValue(f"{self._name}: {error}") from None


class JointRows:
    """The newest row of some copies. A step is `advance`, `show` for each copy, and `pay`."""

    def __init__(
        self, spaces: TeamSpaces, count: int, infos: Infos, config: EnvConfig | None = None
    ) -> None:
        self._sharers = spaces.sharers
        self._infos = infos
        self.shown = spaces.empty_observations(count)
        self.rewards = np.zeros(self.shown[EARNED].shape)
        self._columns = [
            AgentColumns(name, own, spaces.of_agent(agent, self.shown), config)
            for agent, (name, own) in enumerate(spaces.agents.items())
        ]

    def start(self, copy: int, agents: Sequence[Any], turn: Turn, draw: int) -> None:
        # Late joiners must not show what an earlier episode left.
        for array in self.shown.values():
            array[copy] = array.dtype == np.bool_
        self.show(copy, agents, turn)
        self.shown[DRAW][copy], self.rewards[copy] = draw, 0

    def advance(self) -> None:
        self.shown[EARNED] *= self.shown[FLAGS] & WAITS != 0
        self.rewards.fill(0)

    def show(
        self,
        copy: int,
        agents: Sequence[Any],
        turn: Turn,
        is_last: bool = False,
        is_checked: bool = False,
    ) -> int:
        """Returns the game's own flags. An agent's first observation is always checked."""
        before, ending, flags = self.shown[FLAGS][copy].tolist(), 0, []
        if turn.is_over or is_last:
            is_cut = any(cut and not turn.terminated.get(a) for a, cut in turn.truncated.items())
            ending = TRUNCATED if is_cut or not turn.is_over else TERMINATED
        for index, agent in enumerate(agents):
            observation, info = turn.observations.get(agent), turn.infos.get(agent)
            if (reward := turn.rewards.get(agent)) is not None:
                self.rewards[copy, index] = scalar_reward(reward)
            end = TERMINATED if turn.terminated.get(agent) else 0
            end = end or (TRUNCATED if turn.truncated.get(agent) else ending)
            may_act = observation is not None and agent in turn.acting
            flags.append(own := agent_flags(before[index], may_act, end))
            if observation is not None and own & (ACTS | FINAL):
                self._columns[index].show(copy, observation, info, is_checked or bool(own & FIRST))
            if info:
                self._infos.count(info, bool(own & FINAL), copy)
        self.shown[FLAGS][copy] = flags
        return ending

    def pay(self) -> Array:
        """Returns the mean over the agents."""
        rewards = self.rewards
        mean: Array = rewards.mean(axis=1)
        self.shown[RETURNS] += rewards
        for group in self._sharers:
            rewards[:, group] = rewards[:, group].sum(axis=1, keepdims=True)
        self.shown[EARNED] += rewards
        return mean


def agent_flags(before: int, may_act: bool, end: int) -> int:
    """An agent that has acted WAITS until it is shown what came of that, or ends."""
    is_playing = before & (ACTS | WAITS)
    if end:
        return end if is_playing else 0
    if may_act:
        return ACTS if is_playing else ACTS | FIRST
    return WAITS | (before & FIRST) if is_playing else 0
