"""Hindsight experience replay (Andrychowicz et al. 2017), with its `future` strategy.

As in the paper, each row is stored with some goals that its episode went on to reach. So a sampled
window needs no other row, and cannot meet one that has been evicted.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from repertory.experience.rows import (
    FINAL,
    STEP,
    TERMINATED,
    TRUNCATED,
    Array,
    Field,
    Rows,
    is_step,
)

ACHIEVED, DESIRED = "observation/achieved_goal", "observation/desired_goal"
GOALS = "hindsight_goals"

_GOALS_PER_ROW = 8
_RELABELLED_SHARE = 0.8

Judge = Callable[[Array, Array], Array]
"""From a batch of achieved goals and one of desired goals, a value for each pair."""


@dataclass(frozen=True)
class GoalRules:
    reward: Judge
    terminated: Judge | None


def goals_field(achieved: Field) -> Field:
    return Field(GOALS, achieved.dtype, (_GOALS_PER_ROW, *achieved.shape))


def store_goals(rows: Rows, rng: np.random.Generator) -> None:
    """For [streams, rows]. Each step gets goals from its own episode's later rows among these."""
    step, place = is_step(rows["flags"]), np.arange(rows.shape[1])
    # An episode's run of steps ends at the first row that is none.
    ends = np.minimum.accumulate(np.where(step, place[-1], place)[:, ::-1], axis=1)[:, ::-1]
    ahead = np.ceil((1 - rng.random((*rows.shape, _GOALS_PER_ROW))) * (ends - place)[..., None])
    later = place[:, None] + ahead.astype(np.intp)
    rows[GOALS] = rows[ACHIEVED][np.arange(len(rows))[:, None, None], later]


def relabelled(windows: Rows, rules: GoalRules, rng: np.random.Generator) -> Rows:
    """Most of [windows, 1 + n] rows, with another goal, and the rewards and ends that follow."""
    windows = windows.copy()
    chosen = np.flatnonzero(rng.random(len(windows)) < _RELABELLED_SHARE)
    if not len(chosen):
        return windows
    rows = windows[chosen]
    goal = rows[GOALS][np.arange(len(rows)), 0, rng.integers(_GOALS_PER_ROW, size=len(rows))]
    going = np.ones(len(rows), np.bool_)
    for t in range(rows.shape[1] - 1):
        going &= is_step(rows["flags"][:, t])
        if not going.any():
            break
        after = rows[going, t + 1]
        rows["reward"][going, t] = rules.reward(after[ACHIEVED], goal[going])
        if rules.terminated:
            rows["flags"][going, t + 1] = _flags(after, goal[going], rules.terminated)
    rows[DESIRED] = goal[:, None]
    windows[chosen] = rows
    return windows


def _flags(rows: Rows, goal: Array, terminated: Judge) -> Array:
    """An end that only the old goal caused is now a time limit. Any other, as by a crash, stays."""
    flags = rows["flags"].copy()
    if (had_ended := flags & TERMINATED != 0).any():
        was_goal = had_ended.copy()
        was_goal[had_ended] = terminated(rows[ACHIEVED][had_ended], rows[DESIRED][had_ended])
        flags[was_goal] ^= TERMINATED | TRUNCATED
    ends = terminated(rows[ACHIEVED], goal).astype(np.bool_)
    flags[ends] = flags[ends] & (0xFF ^ (STEP | FINAL)) | TERMINATED
    return flags
