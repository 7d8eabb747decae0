"""A policy's part in a game, and its lanes of the rows that the game stores.

An agent that has acted and not yet seen the outcome WAITS, and repeats its observation and action
in each row. The last of those rows is its step, and carries all that it has earned since. So a step
and its outcome are always neighbours, and no window needs a longer lookahead, however long the
wait. The price is that a game of two seats stores each move twice. Batches from a queue drop the
repeats. In those from a buffer they stay, and a recurrent network skips them.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from repertory.agent.plan import AgentPlan
from repertory.experience.rows import (
    FINAL,
    FIRST,
    IDLE,
    LIFE_LOST,
    MARKED,
    STEP,
    Array,
    Field,
    Rows,
    is_step,
)
from repertory.extend.batch import REPEATS
from repertory.multi_agent.mapping import Agents
from repertory.multi_agent.views import Central, Each, Joined, World
from repertory.spaces.agent import CONTEXT, MASK
from repertory.spaces.game import ACTS, BACK, EARNED, FLAGS, WAITS

_MARKS = Field("marks", "uint8")
"""Each lane's MARKED bit, for which an agent's own flags have no room."""


@dataclass(frozen=True, eq=False)
class Role:
    name: str
    number: int
    agents: Agents
    view: Each | Central
    plan: AgentPlan
    """As if one lane were a whole environment."""
    context: Joined | World | None = None

    @property
    def prefix(self) -> str:
        return self.plan.prefix

    @cached_property
    def transform_fields(self) -> list[Field]:
        fields = self.plan.transform_fields
        return [*fields, _MARKS] if self.plan.marks_rows else fields

    def stored(self, field: Field) -> Field:
        """The column of the game's rows that holds this field of all its lanes."""
        return Field(self.prefix + field.name, field.dtype, (self.view.lanes, *field.shape))

    def lanes(self, rows: Rows, is_ours: Array) -> Rows:
        """From [windows, rows], the rows that its agents alone would have: [windows * lanes, rows].

        `is_ours`, [windows, rows, agents], says where the policy that learns was the one to play.
        """
        # Until the end, each column is [windows, rows, lanes, ...].
        columns = self.view.observations(rows)
        for field in (*self.plan.decisions, *self.plan.transform_fields):
            columns[field.name] = rows[self.prefix + field.name]
        if isinstance(self.view, Central):
            flags = rows["flags"][..., None]
            columns["flags"] = flags
            columns["reward"] = np.where(is_step(flags), rows["reward"][..., None], 0)
            columns[REPEATS] = np.zeros(flags.shape, np.bool_)
        else:
            flags = np.where(is_ours, rows[FLAGS], 0)[..., self.agents]
            columns |= self._steps_of_agents(rows, flags)
        if self.plan.marks_rows:
            columns["flags"] = columns["flags"] | rows[self.prefix + _MARKS.name]
        if MASK in columns:
            # A seat that is cut off out of turn has no legal move, yet is bootstrapped from.
            columns[MASK] |= ~columns[MASK].any(axis=-1, keepdims=True)
        if self.context:
            # A critic must see the game as it was before the action, not after the wait.
            places = np.arange(rows.shape[1])[:, None]
            acted_at = np.maximum.accumulate(np.where(flags & WAITS, 0, places), axis=1)
            windows = np.arange(len(rows))[:, None, None]
            for name, observed in self.context.observations(rows).items():
                columns[CONTEXT + name] = observed[windows, acted_at, 0]

        dtype = [(name, column.dtype, column.shape[3:]) for name, column in columns.items()]
        lanes = np.empty((len(rows), self.view.lanes, rows.shape[1]), dtype)
        for name, column in columns.items():
            lanes[name] = column.swapaxes(1, 2)
        return lanes.reshape(-1, rows.shape[1])

    def store_fields(self, lanes: Rows, rows: Rows) -> None:
        by_row = lanes.reshape(len(rows), self.view.lanes, -1).swapaxes(1, 2)
        for field in self.plan.transform_fields:
            rows[self.prefix + field.name] = by_row[field.name]
        if self.plan.marks_rows:
            rows[self.prefix + _MARKS.name] = by_row["flags"] & MARKED

    def _steps_of_agents(self, rows: Rows, agent_flags: Array) -> dict[str, Array]:
        """Each lane's `flags`, `reward` and REPEATS."""
        game_flags = rows["flags"][..., None]
        repeats = _following(agent_flags) & WAITS != 0
        steps = is_step(game_flags) & (agent_flags & (ACTS | WAITS) != 0) & ~repeats
        steps[:, -1] = False
        flags = agent_flags & (FIRST | FINAL)
        flags[steps] |= STEP
        flags[agent_flags & BACK != 0] |= LIFE_LOST
        # Like a row in which the game idled, that of a waiting agent stands for the one before.
        flags[(agent_flags & WAITS != 0) | (game_flags & IDLE != 0)] |= IDLE
        reward = np.where(steps, _following(rows[EARNED][..., self.agents]), 0)
        return {"flags": flags, "reward": reward, REPEATS: repeats}


def _following(column: Array) -> Array:
    return np.concatenate([column[:, 1:], np.zeros_like(column[:, :1])], axis=1)
