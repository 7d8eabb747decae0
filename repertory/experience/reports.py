"""What a block's report must be like for the learner to count it."""

import math
import operator

import numpy as np

from repertory.experience.layout import Layout
from repertory.experience.rows import Array
from repertory.system.text import shortened
from repertory.v1.experience_pb2 import Episodes, Moments, Report

MAX_MAGNITUDE = 1e100
"""Far above any sum of float32 rewards, yet sums of such numbers and their squares stay finite."""

_AGENT_RETURNS = "agents/returns"


def check_report(report: Report, layout: Layout, steps: int) -> None:
    """Raises ValueError, whose text starts with the field at fault."""
    episodes, count = report.episodes, len(report.episodes.returns)
    if len(episodes.lengths) != count:
        raise ValueError(f"episodes has {count} returns, but {len(episodes.lengths)} lengths")
    if count > steps or 0 in episodes.lengths:
        raise ValueError("episodes must each end with one of the block's steps")
    if report.corrected_steps > steps:
        raise ValueError(f"corrected_steps is {report.corrected_steps}, of only {steps} steps")
    corrected = episodes.corrected_steps
    if len(corrected) not in (0, count) or any(map(operator.gt, corrected, episodes.lengths)):
        raise ValueError("episodes must each have corrected_steps, at most their length")
    if count or episodes.agent_returns:
        is_game = _AGENT_RETURNS in (layout.dtype.names or ())
        wanted = count * math.prod(layout.dtype[_AGENT_RETURNS].shape) if is_game else 0
        if (found := len(episodes.agent_returns)) != wanted:
            raise ValueError(f"episodes has {found} agent_returns, but needs {wanted}")
        # NaN says that an opponent stood in for the agent.
        known = [value for value in episodes.agent_returns if not math.isnan(value)]
        if not all(abs(value) <= MAX_MAGNITUDE for value in (*episodes.returns, *known)):
            raise ValueError(f"episodes must have finite returns, within {MAX_MAGNITUDE:g} of 0")
    for name, moments in report.moments.items():
        if decoded(moments) is None:
            raise ValueError(
                f"moments of {shortened(name, 80)!r} must be equally many float64 means and "
                f"variances, within {MAX_MAGNITUDE:g} of 0, and no variance may be negative"
            )


def corrected_in(episodes: Episodes) -> list[int]:
    """The corrected steps of each episode, also where the message leaves out that all are 0."""
    return list(episodes.corrected_steps) or [0] * len(episodes.returns)


def decoded(moments: Moments) -> Array | None:
    """[mean, variance], or None if they could not be those of any numbers."""
    mean, variance = moments.mean, moments.variance
    if len(mean) != len(variance) or len(mean) % 8:
        return None
    both = np.frombuffer(mean + variance, "<f8").reshape(2, len(mean) // 8)
    is_sound = np.abs(both).max(initial=0) <= MAX_MAGNITUDE and both[1].min(initial=0) >= 0
    return both if is_sound else None
