"""A simulator's copy of its environment, as the actor knows it."""

import random
from collections.abc import Sequence

import numpy as np

from repertory.envs.games import Turn
from repertory.envs.infos import Infos
from repertory.envs.joint_rows import JointRows
from repertory.experience.rows import FINAL, FIRST, TERMINATED, TRUNCATED, Array
from repertory.spaces.agent import MASK, Observations
from repertory.spaces.game import ACTS, FLAGS, WAITS, TeamSpaces
from repertory_actor.outside.trajectory import TrajectoryBuffer
from repertory_actor.outside.wire import Step


class Copy:
    """It plays one episode after another, whatever numbers the simulator gives them."""

    def __init__(self, trajectory: TrajectoryBuffer | None, infos: Infos) -> None:
        self.trajectory = trajectory
        self.shown: Observations = {}
        self.carry: Array = np.empty(0)
        self.stream = 0
        self._infos = infos

    @property
    def playing(self) -> set[int]:
        """The agents that have joined the open episode, and not ended."""
        return {0}

    def take(self, steps: Sequence[Step], is_first: bool) -> bool:
        """Returns whether the episode goes on."""
        flags, reward = self._show(steps, is_first)
        if self.trajectory:
            self.trajectory.observe(self.shown, FIRST if is_first else flags, reward)
        return not flags & FINAL

    def _show(self, steps: Sequence[Step], is_first: bool) -> tuple[int, float]:
        (step,) = steps
        assert step.shown is not None
        self.shown = step.shown
        if step.info and not is_first:
            self._infos.count(step.info, step.ends)
        return TERMINATED if step.terminated else TRUNCATED * step.truncated, step.reward


class GameCopy(Copy):
    def __init__(
        self, trajectory: TrajectoryBuffer | None, infos: Infos, spaces: TeamSpaces
    ) -> None:
        super().__init__(trajectory, infos)
        self._members = spaces.members
        self._rows = JointRows(spaces, 1, infos)
        self.shown = self._rows.shown

    @property
    def playing(self) -> set[int]:
        return set(np.flatnonzero(self.shown[FLAGS][0] & (ACTS | WAITS)).tolist())

    def _show(self, steps: Sequence[Step], is_first: bool) -> tuple[int, float]:
        acting = {step.agent for step in steps if step.acts}
        ending = {step.agent for step in steps if step.ends}
        seen = {s.agent: {k: v[0] for k, v in s.shown.items()} for s in steps if s.shown}
        turn = Turn(
            observations={a: self._members[a].nested(leaves) for a, leaves in seen.items()},
            infos={s.agent: {**s.info, MASK: seen.get(s.agent, {}).get(MASK)} for s in steps},
            acting=acting,
            rewards={step.agent: step.reward for step in steps},
            terminated={step.agent: step.terminated for step in steps},
            truncated={step.agent: step.truncated for step in steps},
            is_over=not acting and self.playing <= ending,
        )
        rows, agents = self._rows, range(len(self._members))
        if is_first:
            rows.start(0, agents, turn, random.getrandbits(32))
            return 0, 0.0
        rows.advance()
        return rows.show(0, agents, turn), float(rows.pay()[0])
