"""`env.failure_reward`: a step that fails terminates its episode, with that reward."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from repertory.envs.games.interface import Turn
from repertory.envs.games.joint_rows import JointRows
from repertory.envs.step.copies import Copies
from repertory.experience.rows import FINAL, FIRST, IDLE, TERMINATED, TRUNCATED, Array
from repertory.spaces.agent import Spaces
from repertory.spaces.game import ACTS, FLAGS, WAITS, TeamSpaces


def with_failure_reward(copies: Copies, spaces: Spaces) -> Copies:
    """Wraps training copies that have adopted the run's `spaces`, if the key is set."""
    failure_reward = copies.faults.factory.config.failure_reward
    return copies if failure_reward is None else FailureRewardCopies(copies, spaces, failure_reward)


class FailureRewardCopies:
    """Holds back the first row of a rebuilt copy, and puts a final row before it.

    That row repeats the last sound observation. The other copies idle while the held row follows.
    """

    def __init__(self, inner: Copies, spaces: Spaces, failure_reward: float) -> None:
        self.spaces, self.faults, self.infos = spaces.of_env, inner.faults, inner.infos
        self.fixed_size = inner.fixed_size
        self.observations = {name: array.copy() for name, array in inner.observations.items()}
        self.reward, self.flags = inner.reward.copy(), inner.flags.copy()
        self._inner, self._failure_reward = inner, failure_reward
        self._held = np.zeros(len(inner), np.bool_)
        self._is_resetting = self._is_releasing = False

    def __len__(self) -> int:
        return len(self._inner)

    @property
    def has_news(self) -> bool:
        return self._is_releasing or self._inner.has_news

    def adopt(self, spaces: Any) -> None:
        """Does nothing, since the inner copies have adopted the spaces."""

    def assign(self, attributes: str) -> None:
        self._inner.assign(attributes)

    def reset(self, seeds: Sequence[int]) -> None:
        self._is_resetting, self._is_releasing = True, False
        self._inner.reset(seeds)

    def step(self, actions: Array, wanted: Array | None = None) -> None:
        self._is_releasing = bool(self._held.any())
        if not self._is_releasing:
            self.faults.bystanders.clear()
            self._inner.step(actions, wanted)

    def abandon(self, copy: int) -> None:
        if not self._held.any():  # Else the next step is not the inner copies'.
            self.flags[copy] |= TRUNCATED  # Its next start is no failure.
            self._inner.abandon(copy)

    def receive(self) -> bool:
        if self._is_releasing:
            self._release()
            return True
        inner = self._inner
        if not inner.receive():
            return False
        has_started = inner.flags & (FIRST | IDLE) == FIRST
        failed = has_started & (self.flags & FINAL == 0)  # It started without having ended.
        failed[list(self.faults.bystanders)] = False
        if self._is_resetting:
            failed[:], self._is_resetting = False, False
        self._pass_on(~failed)
        for copy in np.flatnonzero(failed).tolist():
            self._terminate(copy)
        self._held = failed
        return True

    def close(self) -> None:
        self._inner.close()

    def _pass_on(self, copies: Array) -> None:
        inner = self._inner
        for name, array in self.observations.items():
            array[copies] = inner.observations[name][copies]
        self.reward[copies], self.flags[copies] = inner.reward[copies], inner.flags[copies]

    def _release(self) -> None:
        self.flags |= IDLE
        self.reward.fill(0)
        self._pass_on(self._held)
        self._held.fill(False)
        self._is_releasing = False

    def _terminate(self, copy: int) -> None:
        self.reward[copy], self.flags[copy] = self._failure_reward, TERMINATED
        if FLAGS in self.observations:
            self._terminate_agents(copy)

    def _terminate_agents(self, copy: int) -> None:
        """Gives the failure reward to each agent that is in the game."""
        rows = JointRows(cast(TeamSpaces, self.spaces), 1, self.infos)
        for name, array in rows.observations.items():
            array[0] = self.observations[name][copy]
        playing = np.flatnonzero(rows.observations[FLAGS][0] & (ACTS | WAITS)).tolist()
        rewards = dict.fromkeys(playing, self._failure_reward)
        rows.advance()
        rows.write(0, range(len(self.spaces.names)), Turn({}, {}, (), rewards, is_over=True))
        self.reward[copy] = rows.settle_rewards()[0]
        for name, array in rows.observations.items():
            self.observations[name][copy] = array[0]
