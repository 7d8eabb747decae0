"""A batch made of games, in which each copy's agents share one row."""

import dataclasses
from typing import Any

import numpy as np

from repertory.envs.faults import Faults
from repertory.envs.games import Game, Turn
from repertory.envs.infos import Infos, checked_mask
from repertory.envs.separate import SeparateCopies
from repertory.envs.values import BadValue, check_observation, scalar_reward
from repertory.rows import FINAL, FIRST, TERMINATED, TRUNCATED, Array
from repertory.spaces import MASK, Observations, Spaces
from repertory.teams.spaces import ACTS, DRAW, EARNED, FLAGS, RETURNS, WAITS, WORLD, TeamSpaces
from repertory.watchdog import Pulse


class Seat:
    """Where one agent's observations go. They stay there until it is shown others."""

    def __init__(self, name: str, spaces: Spaces, shown: Observations) -> None:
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
                array[copy] = leaf.pick(observation) if leaf.path else observation
            if self._masks is not None:
                if isinstance(info, dict) and info.get(MASK) is not None:
                    self._masks[copy] = checked_mask(info[MASK], self._spaces.mask_size)
                    self._has_had_mask = True
                elif self._has_had_mask:
                    self._masks[copy] = True
        except BadValue as error:
            raise BadValue(f"{self._name}: {error}") from None


class TeamCopies(SeparateCopies):
    """`reward` is the mean over the agents, and `flags` are those of the game as a whole."""

    _envs: list[Game]

    def __init__(self, first: Game, faults: Faults, pulse: Pulse, count: int) -> None:
        offered = first.spaces()
        super().__init__(first, faults, pulse, count)
        self.adopt(dataclasses.replace(offered, state=None))
        self.spaces: Spaces = offered
        self.infos = Infos(self._spaces, {}, count)
        self._agents = set(first.agents)

    def adopt(self, spaces: TeamSpaces) -> None:
        """A run's spaces say whether it needs the state, and which agents share their rewards."""
        self._spaces = spaces
        shown = self.observations = spaces.empty_observations(len(self))
        self._seats = [
            Seat(name, own, spaces.of_agent(agent, shown))
            for agent, (name, own) in enumerate(spaces.agents.items())
        ]
        world = spaces.world
        self._world = world and Seat("state()", world, _without(WORLD, shown))
        self._rewards = np.zeros(shown[EARNED].shape)
        self._floats = {
            f"{name}: {field}": array
            for agent, name in enumerate(spaces.names)
            for field, array in spaces.of_agent(agent, shown).items()
            if array.dtype.kind == "f"
        }
        self._floats |= {
            n: a for n, a in shown.items() if n.startswith(WORLD) and a.dtype.kind == "f"
        }
        self._floats |= {f"{n}: reward": self._rewards[:, i] for i, n in enumerate(spaces.names)}

    def step(self, actions: Array, wanted: Array | None = None) -> None:
        shown, by_agent = self.observations, self._spaces.each_for_env(actions)
        ended, before = (self.flags & FINAL).tolist(), shown[FLAGS].tolist()
        shown[EARNED] *= shown[FLAGS] & WAITS != 0
        self.flags.fill(0)
        self._rewards.fill(0)
        for copy in range(len(self)) if wanted is None else np.flatnonzero(wanted).tolist():
            self._pulse.beats += 1
            try:
                if ended[copy]:
                    self.faults.streaks.pop(copy, None)
                    self._start(copy, None)
                    continue
                game, flags = self._envs[copy], before[copy]
                moves = {a: by_agent[i][copy] for i, a in enumerate(game.agents) if flags[i] & ACTS}
                self._ages[copy] += 1
                is_last = self._ages[copy] == game.limit
                self._show(copy, game.step(moves, is_last), flags, is_last)
            except Exception as error:
                self._rebuild(copy, error)
        self._screen()
        self._pay()

    def _show(self, copy: int, turn: Turn, before: list[int], is_last: bool) -> None:
        game, ending, flags = self._envs[copy], 0, []
        if not self._agents.issuperset(turn.acting):
            stranger = next(agent for agent in turn.acting if agent not in self._agents)
            raise BadValue(f"{stranger!r} is in `agents`, but not in `possible_agents`.")
        if turn.is_over or is_last:
            is_cut = any(cut and not turn.terminated.get(a) for a, cut in turn.truncated.items())
            ending = TRUNCATED if is_cut or not turn.is_over else TERMINATED
        for index, agent in enumerate(game.agents):
            observation, info = turn.observations.get(agent), turn.infos.get(agent)
            if (reward := turn.rewards.get(agent)) is not None:
                self._rewards[copy, index] = scalar_reward(reward)
            end = TERMINATED if turn.terminated.get(agent) else 0
            end = end or (TRUNCATED if turn.truncated.get(agent) else ending)
            may_act = observation is not None and agent in turn.acting
            flags.append(own := agent_flags(before[index], may_act, end))
            if observation is not None and own & (ACTS | FINAL):
                is_new = bool(own & FIRST) or self._ages[copy] == 1
                self._seats[index].show(copy, observation, info, is_checked=is_new)
            if info:
                self.infos.count(info, bool(own & FINAL))
        if self._world:
            self._world.show(copy, game.env.state(), None, is_checked=self._ages[copy] < 2)
        self.observations[FLAGS][copy] = flags
        self.flags[copy] = ending

    def _pay(self) -> None:
        rewards = self._rewards
        self.reward[:] = rewards.mean(axis=1)
        self.observations[RETURNS] += rewards
        for group in self._spaces.sharers:
            rewards[:, group] = rewards[:, group].sum(axis=1, keepdims=True)
        self.observations[EARNED] += rewards

    def _start(self, copy: int, seed: int | None) -> None:
        self._pulse.beats += 1
        self._ages[copy] = 0
        shown = self.observations
        for array in shown.values():  # Late joiners must not show what an earlier episode left.
            array[copy] = array.dtype == np.bool_
        self._show(copy, self._envs[copy].reset(seed), [0] * len(self._seats), is_last=False)
        shown[DRAW][copy] = self._rng.integers(2**32) if seed is None else seed
        self._rewards[copy] = self.reward[copy] = 0
        self.flags[copy] = FIRST


def agent_flags(before: int, may_act: bool, end: int) -> int:
    """An agent that has acted WAITS until it is shown what came of that, or ends."""
    is_playing = before & (ACTS | WAITS)
    if end:
        return end if is_playing else 0
    if may_act:
        return ACTS if is_playing else ACTS | FIRST
    return WAITS | (before & FIRST) if is_playing else 0


def _without(prefix: str, columns: Observations) -> Observations:
    return {name.removeprefix(prefix): a for name, a in columns.items() if name.startswith(prefix)}
