"""Decides how many episodes a checkpoint plays to show how it stands against the limits.

`best` must keep a limit by its whole interval, so a narrower one leaves the policy more room.
"""

import math
from collections.abc import Mapping
from typing import Any

from repertory.config.limits import LIMITS, Limits, are_kept
from repertory.config.schema import Config

_SHARE_OF_RUN, _LEAST_SECONDS = 0.02, 3.0
"""Limits are tried again and again, so each time may cost only this much."""
_CANDIDATE_TIME = 3
"""So many times that for a checkpoint that may be the best, as few are."""
_NEAR_INTERVALS = 2
_CLOSE_CALL_FACTOR = 4
"""Times `evaluation.confirm_episodes`, which halves the interval."""


class LimitTrials:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._step_seconds = math.inf
        """The least so far, since a few episodes take little longer than their round trip."""

    def time(self, steps: int, seconds: float) -> None:
        self._step_seconds = min(self._step_seconds, seconds / max(steps, 1))

    def next_episodes(
        self, result: Mapping[str, Any], may_be_best: bool, wall_seconds: float
    ) -> int | None:
        """How many to play in place of this result's, if more are worth their time."""
        played = result["episodes"]
        is_deterministic = played > 1 and not any(result["intervals"].values())
        if LIMITS not in result or is_deterministic:
            return None
        # Among many policies close to a limit, the highest score is mostly one that just breaks it.
        is_candidate = may_be_best and are_kept(result[LIMITS], margin=-1)
        wanted = self._wanted(result[LIMITS], played, is_candidate)
        if not self._config.lockstep:
            seconds = max(_SHARE_OF_RUN * wall_seconds, _LEAST_SECONDS)
            seconds *= _CANDIDATE_TIME if is_candidate else 1
            # Few sizes, so that a controller seldom plays anew.
            while wanted * result["mean_length"] * self._step_seconds > seconds:
                wanted //= 2
        return wanted if wanted >= 2 * played else None

    def _wanted(self, limits: Limits, played: int, is_candidate: bool) -> int:
        usual = self._config.evaluation.confirm_episodes
        if 2 * played > usual:
            # No other checkpoint is scored meanwhile, so one whose mean is too high is let go.
            is_close_call = is_candidate and are_kept(limits) and _is_near(limits, 1)
            return _CLOSE_CALL_FACTOR * usual if is_close_call else 0
        # Where all episodes cost the same, a rare and costly one may be yet to come.
        may_surprise = is_candidate and not all(each["ci95"] for each in limits.values())
        # Near a limit, the multipliers would be misled by the luck of the first few seeds.
        return usual if may_surprise or _is_near(limits, _NEAR_INTERVALS) else 0


def _is_near(limits: Limits, intervals: float) -> bool:
    return any(abs(x["mean"] - x["limit"]) <= intervals * (x["ci95"] or 0) for x in limits.values())
