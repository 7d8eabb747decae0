"""Finds how long an episode can last, by playing at random."""

import math
from collections import Counter

import numpy as np

from repertory.envs.check.clocks import Clocks, steps_in_round
from repertory.envs.check.probe import random_actions
from repertory.envs.step.in_process import InProcessCopies
from repertory.envs.step.pace import Pace
from repertory.experience.rows import FINAL, FIRST, IDLE, TRUNCATED

_ENOUGH_EPISODES = 4
"""That many of the same length, with none longer, are no chance."""
_SPARE_SHARE = 0.2
"""The steps for episodes that end early, as a share of those for a long one."""


def limit_after_step(copies: InProcessCopies) -> int | None:
    """Takes one step, and returns the declared time limit in an agent's steps."""
    clocks = Clocks(copies)
    copies.step(random_actions(copies, np.random.default_rng(0)))
    return clocks.limit()


def played_length(copies: InProcessCopies, enough: int, seconds: float) -> float | None:
    """The most steps that an agent can take in an episode, or infinity if no limit shows.

    It takes little more than `enough` steps, which are the same on any machine. It gives None if
    they take longer than `seconds`.
    """
    turns, rng, pace = steps_in_round(copies.spaces), np.random.default_rng(0), Pace()
    lengths, cut_lengths, age = Counter[int](), set[int](), 0
    copies.reset(range(len(copies)))
    while pace.steps < (1 + _SPARE_SHARE) * enough * turns and age <= enough * turns:
        if pace.seconds > seconds:
            return None
        actions = random_actions(copies, rng)
        with pace:
            copies.step(actions)
        flags = copies.flags[0]
        if flags & IDLE:
            continue
        pace.steps += 1
        age = 0 if flags & FIRST else age + 1
        if flags & FINAL:
            lengths[age] += 1
            if flags & TRUNCATED:
                cut_lengths.add(age)
            if lengths[age] >= _ENOUGH_EPISODES and age == _limit(lengths, cut_lengths):
                break
    limit = _limit(lengths, cut_lengths)
    return math.ceil(limit / turns) if limit and age <= limit else math.inf


def _limit(lengths: Counter[int], cut_lengths: set[int]) -> int | None:
    """The longest length, if a time limit made it and not a fall that a better policy avoids.

    An environment that reports its limit as `terminated` shows it by its most common length.
    """
    longest = max(lengths, default=0)
    others = [count for length, count in lengths.items() if length != longest]
    is_limit = longest in cut_lengths or lengths[longest] > max(others, default=0)
    return longest if is_limit else None
