"""A policy's part in a game, and its lanes of the rows that the game stores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from repertory.agent.plan import Plan
from repertory.experience.rows import FINAL, FIRST, LIFE_LOST, STEP, Array, Field, Rows, is_step
from repertory.extend.batch import REPEATS
from repertory.multi_agent.mapping import Agents
from repertory.multi_agent.views import Central, Each, Joined, World
from repertory.spaces.agent import CONTEXT, MASK
from repertory.spaces.game import ACTS, BACK, EARNED, FLAGS, WAITS


@dataclass(frozen=True, eq=False)
class Role:
    name: str
    number: int
    agents: Agents
    view: Each | Central
    plan: Plan
    """As if one lane were a whole environment."""
    context: Joined | World | None = None

    @property
    def prefix(self) -> str:
        """Of its columns, and of its normaliser's statistics."""
        return f"policy{self.number}/"

    @cached_property
    def outputs(self) -> tuple[Field, ...]:
        """What is stored of each lane's decision."""
        return (self.plan.spaces.action_field, *self.plan.algorithm.memory)

    @cached_property
    def normalized_fields(self) -> list[str]:
        leaves = self.context.spaces.leaves if self.context else ()
        context = [CONTEXT + leaf.name for leaf in leaves if leaf.is_normalized]
        return self.plan.normalized_fields + context * self.plan.config.normalize.observations

    def lanes(self, rows: Rows, is_ours: Array) -> dict[str, Array]:
        """From [windows, rows], columns of [windows * lanes, rows, ...] as a lone agent has them.

        `is_ours`, [windows, rows, agents], says where the policy that learns was the one to play.
        An agent that WAITS repeats its observation and action. The last of those rows is the
        step, since its outcome follows, and the others are marked REPEATS.
        """
        columns = self.view.observations(rows)
        columns |= {field.name: rows[self.prefix + field.name] for field in self.outputs}
        if isinstance(self.view, Central):
            flags = rows["flags"][..., None]
            repeats = np.zeros(flags.shape, np.bool_)
            columns |= {"flags": flags, "reward": rows["reward"][..., None] * is_step(flags)}
        else:
            flags = (rows[FLAGS] * is_ours)[..., self.agents]
            repeats = _following(flags) & WAITS != 0
            steps = is_step(rows["flags"])[..., None] & (flags & (ACTS | WAITS) != 0) & ~repeats
            steps[:, -1] = False
            columns["flags"] = (flags & (FIRST | FINAL)) | (steps * np.uint8(STEP))
            columns["flags"][flags & BACK != 0] |= LIFE_LOST
            columns["reward"] = _following(rows[EARNED][..., self.agents]) * steps
        if MASK in columns:
            # A seat that is cut off out of turn is shown no legal move, yet is bootstrapped from.
            columns[MASK] |= ~columns[MASK].any(axis=-1, keepdims=True)
        columns[REPEATS] = repeats
        if self.context:
            # A critic must see the game as it was before the action, not after the wait.
            places = np.arange(rows.shape[1])[:, None]
            acted_at = np.maximum.accumulate(np.where(flags & WAITS, 0, places), axis=1)
            windows = np.arange(len(rows))[:, None, None]
            for name, shown in self.context.observations(rows).items():
                columns[CONTEXT + name] = shown[windows, acted_at, 0]
        return {
            name: column.swapaxes(1, 2).reshape(-1, rows.shape[1], *column.shape[3:])
            for name, column in columns.items()
        }


def closed_up(columns: dict[str, Array]) -> dict[str, Array]:
    """Moves the rows that repeat to the end, so that each step is followed by the next."""
    repeats = columns[REPEATS]
    rest = {name: column for name, column in columns.items() if name != REPEATS}
    if not repeats.any():
        return rest
    rest["flags"] = rest["flags"] * ~repeats
    lanes, order = np.arange(len(repeats))[:, None], np.argsort(repeats, axis=1, kind="stable")
    return {name: column[lanes, order] for name, column in rest.items()}


def _following(column: Array) -> Array:
    return np.concatenate([column[:, 1:], np.zeros_like(column[:, :1])], axis=1)
