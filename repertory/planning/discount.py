"""The default discount, which follows the length of the episodes.

For episodes of T steps it is 1 - 5 / T, within a range, after TD-MPC2 (Hansen et al. 2024).
"""

import json
import math
from dataclasses import dataclass

from repertory import algorithms
from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.config.references import value_at
from repertory.envs.check.attributes import try_attributes
from repertory.envs.check.clocks import steps_in_round
from repertory.envs.check.episode_length import limit_after_step, played_length
from repertory.envs.check.probe import Probe
from repertory.envs.step.in_process import InProcessCopies
from repertory.errors import InputError
from repertory.extend.settings import OffPolicySettings, OnPolicySettings
from repertory.planning.curriculum import attributes_at
from repertory.planning.warm_start import WarmStart
from repertory.spaces.actions import parts_of

_HORIZONS = 5
"""An episode lasts this many times the 1 / (1 - gamma) steps that a policy looks ahead."""
_LOWEST = 0.99
"""The score is not discounted. With less, a reward at the end of a short episode would lose to a
small one at its start."""
_HIGHEST = 0.995
_LONG_EPISODE = round(_HORIZONS / (1 - _HIGHEST))

_PLAY_SECONDS = 2.0
"""The check plays a long episode only if it is expected to take no longer."""
_MOST_SECONDS = 10.0
"""It gives up on steps that turn out that much slower."""


@dataclass(frozen=True)
class Length:
    """The most steps that an agent can take in an episode, and how that is known."""

    steps: float | None
    reason: str

    @classmethod
    def declared(cls, limit: int | None) -> "Length":
        return cls(limit, f"episodes last up to {limit:,} steps") if limit else UNKNOWN


UNKNOWN = Length(None, "the episodes' length is unknown")
_TOO_SLOW = Length(None, f"{UNKNOWN.reason}, and steps are too slow for the check to play one")


def discounted(defaults: Draft, plan: Plan, length: Length) -> Draft:
    """Adds `algo.gamma` to the `defaults` of a plan that has only the user's keys."""
    if (inherited := _of_warm_start(plan)) is not None:
        return defaults.ruled({"algo": {"gamma": inherited}}, "warm_start")
    if not _follows_episodes(plan):
        return defaults
    own = value_at(defaults.values, "algo.gamma")
    gamma, lowest = (plan.settings.gamma, _LOWEST) if own is None else (own, own)
    if length.steps:
        gamma = round(max(min(1 - _HORIZONS / length.steps, _HIGHEST), lowest), 4)
    return defaults.ruled({"algo": {"gamma": gamma}}, f"rule: {length.reason}")


def lacks_length(plan: Plan) -> bool:
    """Whether the plan's discount would follow the episodes' length, if that were known."""
    return plan.origins["algo.gamma"] == f"rule: {UNKNOWN.reason}"


def found_length(copies: InProcessCopies, plan: Plan, tried: Probe, is_fast: bool) -> Length:
    """The declared time limit, or else what playing on shows, where the environment allows that.

    Of a curriculum, the last stage counts, and the copies are left in it.
    """
    config, limit = plan.config, tried.agent_limit
    if config.env.single_instance:  # It may be a real device.
        return Length.declared(limit)
    if config.curriculum:
        try:
            try_attributes(copies, json.dumps(attributes_at(config, len(config.curriculum))))
            limit = limit_after_step(copies)
        except InputError:  # The trial of all stages says what is wrong with one.
            return UNKNOWN
    if limit:
        return Length.declared(limit)
    if config.lockstep:
        # No measured speed may decide. Without workers, any run takes longer than this.
        return UNKNOWN if config.collect.workers is True else _played(copies, math.inf, "")
    seconds = tried.pace.seconds * _LONG_EPISODE * steps_in_round(copies.spaces)
    if seconds > _PLAY_SECONDS and not is_fast:
        return _TOO_SLOW
    return _played(copies, _MOST_SECONDS, ", for which steps are fast enough")


def _played(copies: InProcessCopies, seconds: float, condition: str) -> Length:
    steps = played_length(copies, _LONG_EPISODE, seconds)
    if steps is None:
        return _TOO_SLOW
    found = f"episodes last up to {steps:,} steps"
    if math.isinf(steps):
        found = f"episodes showed no limit within {_LONG_EPISODE:,} steps"
    return Length(steps, f"{found} in random play{condition}")


def _follows_episodes(plan: Plan) -> bool:
    is_continuous = any(parts_of(own.action)[1] is not None for own in plan.spaces.members)
    is_current = plan.config.defaults == "current"
    return plan.algorithm.discounts_by_length and is_continuous and is_current


def _of_warm_start(plan: Plan) -> float | None:
    """The discount under which the values that the run takes over were learned, if there are any.

    On-policy algorithms learn the values of states, and off-policy ones those of actions.
    """
    if not plan.config.warm_start:
        return None
    source = WarmStart(plan.config.warm_start)
    if source.algorithm not in algorithms.NAMES:  # A user's code is not run to find out more.
        return source.gamma
    theirs = algorithms.find(source.algorithm)
    is_related = any(
        issubclass(theirs.settings, family) and isinstance(plan.settings, family)
        for family in (OnPolicySettings, OffPolicySettings)
    )
    return source.gamma if is_related and theirs.uses_rewards else None
