"""Credits an agent with the rewards that it gets after it has terminated, such as its team's win.

The agent's last step stays open, as that of an absent agent does, until the game ends or the agent
returns. That delays the step, so it is done only while the game may be one that rewards so late.
"""

import numpy as np

from repertory.experience.rows import FINAL, FIRST, IDLE, TERMINATED, Array, Rows
from repertory.multi_agent.plan import TeamPlan
from repertory.spaces.game import ACTS, BACK, EARNED, FLAGS, GONE, WAITS, column


class LateRewards:
    def __init__(self, plan: TeamPlan, streams: int) -> None:
        spaces = plan.spaces
        self._own_fields = [
            [column(agent, field.name) for field in own.stored_fields]
            for agent, own in enumerate(spaces.members)
        ]
        # A game of turns is discounted once for each round.
        turns = len(spaces.names) if spaces.takes_turns else 1
        self._gamma = plan.config.algo.gamma ** (1 / turns)
        self._discount = np.ones((streams, len(spaces.names)))
        self._has_joint_steps = plan.algorithm.scope == "team"
        self._pays_late = bool(spaces.sharers)
        self._has_seen_an_end = False
        """A game has ended in which an agent was gone before the end."""

    def __call__(self, rows: Rows) -> None:
        """Amends [streams, rows] in place. It has seen the first of each stream's before."""
        flags, game = rows[FLAGS], rows["flags"][:, 1:, None]
        has_moved = game & (FIRST | IDLE) == 0
        self._pays_late |= bool(rows[EARNED][:, 1:][has_moved & (flags[:, 1:] == 0)].any())
        leaves = (flags[:, 1:] & TERMINATED != 0) & has_moved & (game & FINAL == 0)
        leaves &= self._pays_late or not self._has_seen_an_end
        if leaves.any() or (flags[:, 0] & (GONE | BACK)).any():
            for row in range(1, rows.shape[1]):
                self._amend(rows[:, row], rows[:, row - 1], leaves[:, row - 1])

    def _amend(self, now: Rows, before: Rows, leaves: Array) -> None:
        flags, earlier, game = now[FLAGS], before[FLAGS], now["flags"][:, None]
        has_moved = game & (FIRST | IDLE) == 0
        was_gone = (earlier & GONE != 0) & (earlier & FINAL == 0) & has_moved
        is_back = was_gone & (flags & ACTS != 0)
        ends = was_gone & ~is_back & (game & FINAL != 0)
        is_gone = leaves | (was_gone & ~is_back & ~ends)
        self._has_seen_an_end |= bool(ends.any())
        if self._has_joint_steps:
            # Its critic goes on through the others' steps, each of which pays it as it comes.
            flags[is_gone] = ACTS | GONE
            np.copyto(flags, game & FINAL | GONE, where=ends)
        else:
            self._discount[leaves] = 1
            self._discount[was_gone] *= self._gamma
            np.copyto(now[EARNED], before[EARNED] + self._discount * now[EARNED], where=was_gone)
            flags[is_gone] = WAITS | GONE
            flags[ends] = TERMINATED | GONE
            self._repeat_observations(now, before, is_gone)
        flags[is_back] |= BACK
        flags |= np.where(flags & WAITS, earlier & (FIRST | BACK), 0).astype(np.uint8)
        idle = now["flags"] & IDLE != 0  # Such a row stands for the one before it.
        if idle.any():
            flags[idle], now[EARNED][idle] = earlier[idle], before[EARNED][idle]
            self._repeat_observations(now, before, idle[:, None] & (earlier & GONE != 0))

    def _repeat_observations(self, now: Rows, before: Rows, where: Array) -> None:
        """`where` is [streams, agents]."""
        for agent in np.flatnonzero(where.any(0)):
            for name in self._own_fields[agent]:
                now[name][where[:, agent]] = before[name][where[:, agent]]
