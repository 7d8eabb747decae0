"""Stores later goals with each row, and gives sampled windows one of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from repertory.errors import InputError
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
_CHECKED_WINDOWS = 256
_ROUNDING = 1e-4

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
    is_drawn = rng.random(len(windows)) < _RELABELLED_SHARE
    chosen = np.flatnonzero(is_drawn & ~_has_unknown_outcome(windows, rules))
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


def check_rewards(windows: Rows, rules: GoalRules) -> None:
    """Refuses rules that do not give the rewards which the windows' first steps were paid."""
    steps = windows[:_CHECKED_WINDOWS]
    steps = steps[is_step(steps["flags"][:, 0]) & ~_ends_in_repeat(steps)[:, 0]]
    paid, achieved = steps["reward"][:, 0], steps[ACHIEVED][:, 1]
    # A goal may move during a step, before or after the reward is worked out.
    for row in (0, 1):
        if not len(paid):
            return
        differs = ~_explains(rules.reward, achieved, steps[DESIRED][:, row], paid)
        steps, paid, achieved = steps[differs], paid[differs], achieved[differs]
    if len(paid):
        computed = rules.reward(achieved[:1], steps[DESIRED][:1, 0])[0]
        raise InputError(
            "replay.hindsight needs a reward that follows from the goals alone, but a step paid "
            f"{paid[0]:g} where compute_reward, with an empty `info`, gives {computed:g}. Put what "
            "the reward depends on into achieved_goal, give a wrapper that changes rewards a "
            "compute_reward of its own, or remove replay.hindsight."
        )


def _ends_in_repeat(windows: Rows) -> Array:
    """For each step. Where an episode's last observation is unknown, the one before stands in."""
    achieved = windows[ACHIEVED].reshape(*windows.shape, -1)
    is_repeat = (achieved[:, 1:] == achieved[:, :-1]).all(axis=2)
    return np.asarray(is_repeat & (windows["flags"][:, 1:] & FINAL != 0))


def _has_unknown_outcome(windows: Rows, rules: GoalRules) -> Array:
    """For each window: it ends in a repeat that does not explain its reward, as a failure does."""
    is_unknown = np.zeros(len(windows), np.bool_)
    window, row = np.nonzero(_ends_in_repeat(windows) & is_step(windows["flags"][:, :-1]))
    if len(window):
        steps = windows[window, row]
        is_explained = _explains(rules.reward, steps[ACHIEVED], steps[DESIRED], steps["reward"])
        is_unknown[window[~is_explained]] = True
    return is_unknown


def _explains(reward: Judge, achieved: Array, desired: Array, paid: Array) -> Array:
    """An observation may be rounded, and so lie on the other side of a goal's edge."""
    computed = [reward(achieved, desired)]
    if achieved.dtype.kind == "f" and not np.allclose(computed[0], paid, _ROUNDING, _ROUNDING):
        nudge = _ROUNDING * (achieved - desired)
        computed += [reward(achieved + nudge, desired), reward(achieved - nudge, desired)]
    nearest = np.clip(paid, np.min(computed, axis=0), np.max(computed, axis=0))
    return np.asarray(np.isclose(nearest, paid, _ROUNDING, _ROUNDING))
