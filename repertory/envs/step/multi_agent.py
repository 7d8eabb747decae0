"""A batch made of games, in which each copy's agents share one row."""

import dataclasses

import numpy as np

from repertory.envs.games.interface import Game, Turn
from repertory.envs.games.joint_rows import AgentColumns, JointRows
from repertory.envs.outputs.infos import Infos
from repertory.envs.step.faults import Faults
from repertory.envs.step.sequential import SeparateCopies
from repertory.errors import BadValue
from repertory.experience.rows import FINAL, FIRST, Array
from repertory.spaces.agent import Observations, Spaces
from repertory.spaces.game import ACTS, FLAGS, WORLD, TeamSpaces
from repertory.system.watchdog import Heartbeat


class TeamCopies(SeparateCopies):
    """`reward` is the mean over the agents, and `flags` are those of the game as a whole."""

    _envs: list[Game]

    def __init__(self, first: Game, faults: Faults, heartbeat: Heartbeat, count: int) -> None:
        offered = first.spaces(faults.factory.config.max_items)
        super().__init__(first, faults, heartbeat, count)
        self.infos = Infos(offered, {}, count)
        self.adopt(dataclasses.replace(offered, state=None))
        self.spaces: Spaces = offered
        self._agents = set(first.agents)

    def adopt(self, spaces: TeamSpaces) -> None:
        self._spaces = spaces
        self._rows = JointRows(spaces, len(self), self.infos, self.faults.factory.config)
        shown = self.observations = self._rows.shown
        world = spaces.world
        self._world = world and AgentColumns("state()", world, _without(WORLD, shown))
        self._floats = {
            f"{name}: {field}": array
            for agent, name in enumerate(spaces.names)
            for field, array in spaces.of_agent(agent, shown).items()
            if array.dtype.kind == "f"
        }
        self._floats |= {
            n: a for n, a in shown.items() if n.startswith(WORLD) and a.dtype.kind == "f"
        }
        rewards = self._rows.rewards
        self._floats |= {f"{n}: reward": rewards[:, i] for i, n in enumerate(spaces.names)}

    def step(self, actions: Array, wanted: Array | None = None) -> None:
        each = zip(self._spaces.members, self._spaces.each_for_env(actions), strict=True)
        shown, by_agent = self.observations, [own.one_by_one(action) for own, action in each]
        ended, before = (self.flags & FINAL).tolist(), shown[FLAGS].tolist()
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
                is_last = self._ages[copy] == game.limit
                turn, is_checked = game.masked(game.step(moves, is_last)), self._ages[copy] == 1
                self.flags[copy] = self._rows.show(copy, game.agents, turn, is_last, is_checked)
                self._look_around(copy, turn)
            except Exception as error:
                self._rebuild(copy, error)
        self._screen()
        self.reward[:] = self._rows.pay()

    def _look_around(self, copy: int, turn: Turn) -> None:
        if not self._agents.issuperset(turn.acting):
            stranger = next(agent for agent in turn.acting if agent not in self._agents)
            raise BadValue(f"{stranger!r} is in `agents`, but not in `possible_agents`.")
        if self._world:
            state = self._envs[copy].env.state()
            self._world.show(copy, state, None, is_checked=self._ages[copy] < 2)

    def _start(self, copy: int, seed: int | None) -> None:
        self._heartbeat.beats += 1
        self._ages[copy] = 0
        game, draw = self._envs[copy], int(self._rng.integers(2**32)) if seed is None else seed
        self._assign_if_due(copy, game.env)
        self._rows.start(copy, game.agents, turn := game.masked(game.reset(seed)), draw)
        self._look_around(copy, turn)
        self.reward[copy], self.flags[copy] = 0, FIRST


def _without(prefix: str, columns: Observations) -> Observations:
    return {name.removeprefix(prefix): a for name, a in columns.items() if name.startswith(prefix)}
