"""A batch made of games, in which each copy's agents share one row."""

import dataclasses

import numpy as np

from repertory.envs.games.interface import Game, Turn
from repertory.envs.games.joint_rows import AgentColumns, JointRows
from repertory.envs.outputs.actions_taken import refuse_in_game
from repertory.envs.outputs.infos import Infos
from repertory.envs.outputs.values import float_columns
from repertory.envs.step.faults import Faults
from repertory.envs.step.in_process import SeparateCopies
from repertory.errors import BadValue
from repertory.experience.rows import FINAL, FIRST, Array
from repertory.spaces.agent import Observations, Spaces
from repertory.spaces.game import ACTS, FLAGS, WORLD, TeamSpaces
from repertory.system.watchdog import Heartbeat


class TeamCopies(SeparateCopies):
    """A batch of games. `reward` is the mean over the agents, and `flags` are the whole game's."""

    _envs: list[Game]

    def __init__(self, first: Game, faults: Faults, heartbeat: Heartbeat, count: int) -> None:
        offered = first.spaces(faults.factory.config.max_items)
        super().__init__(faults, heartbeat, count)
        self._make_others()
        self.infos = Infos(offered, {}, count)
        self.adopt(dataclasses.replace(offered, state=None))
        self.spaces = offered
        self._agents = set(first.agents)

    def adopt(self, spaces: Spaces) -> None:
        spaces = spaces.of_env
        assert isinstance(spaces, TeamSpaces)
        self._spaces = spaces
        self._rows = JointRows(spaces, len(self), self.infos, self._config)
        observations = self.observations = self._rows.observations
        world = spaces.world
        self._state = world and AgentColumns("state()", world, _without(WORLD, observations))
        columns = {}
        for agent, name in enumerate(spaces.names):
            for field, array in spaces.of_agent(agent, observations).items():
                columns[f"{name}: {field}"] = array
        columns |= {name: array for name, array in observations.items() if name.startswith(WORLD)}
        for agent, name in enumerate(spaces.names):
            columns[f"{name}: reward"] = self._rows.rewards[:, agent]
        self._floats = float_columns(columns)

    def step(self, actions: Array, wanted: Array | None = None) -> None:
        each = zip(self._spaces.members, self._spaces.each_for_env(actions), strict=True)
        by_agent = [member.one_by_one(action) for member, action in each]
        ended, before = (self.flags & FINAL).tolist(), self.observations[FLAGS].tolist()
        self._rows.advance()
        self.flags.fill(0)
        for copy in range(len(self)) if wanted is None else np.flatnonzero(wanted).tolist():
            self._heartbeat.beats += 1
            try:
                if ended[copy]:
                    self.faults.streaks.pop(copy, None)
                    self._start(copy, None)
                    continue
                game, flags = self._envs[copy], before[copy]
                moves = {a: by_agent[i][copy] for i, a in enumerate(game.agents) if flags[i] & ACTS}
                self._ages[copy] += 1
                is_last, is_checked = self._ages[copy] == game.limit, self._ages[copy] == 1
                turn = game.masked(game.step(moves, is_last))
                refuse_in_game(turn.infos.values())
                self.flags[copy] = self._rows.write(copy, game.agents, turn, is_last, is_checked)
                self._check_and_write_state(copy, turn)
            except Exception as error:
                self._rebuild(copy, error)
        self._screen()
        self.reward[:] = self._rows.settle_rewards()

    def _check_and_write_state(self, copy: int, turn: Turn) -> None:
        if not self._agents.issuperset(turn.acting):
            stranger = next(agent for agent in turn.acting if agent not in self._agents)
            raise BadValue(f"{stranger!r} is in `agents`, but not in `possible_agents`.")
        if self._state:
            state = self._envs[copy].env.state()
            self._state.write(copy, state, None, is_checked=self._ages[copy] < 2)

    def _start(self, copy: int, seed: int | None) -> None:
        self._heartbeat.beats += 1
        self._ages[copy] = 0
        game = self._envs[copy]
        draw = int(self._rng.integers(2**32)) if seed is None else seed
        self._assign_if_due(copy, game.env)
        turn = game.masked(game.reset(seed))
        self._rows.start(copy, game.agents, turn, draw)
        self._check_and_write_state(copy, turn)
        self.reward[copy], self.flags[copy] = 0, FIRST


def _without(prefix: str, columns: Observations) -> Observations:
    return {name.removeprefix(prefix): a for name, a in columns.items() if name.startswith(prefix)}
