"""Finds out when a vector environment resets a copy, if it does not say."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode

from repertory.errors import InputError
from repertory.experience.rows import Array

FINAL_OBS = "final_obs"
_OTHER_NAMES = ("final_observation", "terminal_observation")
"""What ManiSkill, Gymnasium 0.29 and Stable-Baselines3 call it."""

_MOST_STEPS, _SECONDS = 5000, 2.0
_ENOUGH_EPISODES = 8
_OTHER_ACTIONS = 4


class Outcome(NamedTuple):
    """What one step led to, for each copy."""

    observations: Array
    """A checksum of each copy's observation."""
    reward: Array
    ended: Array
    has_final_obs: bool


def declared_mode(env: Any) -> AutoresetMode | None:
    # ALE's environments share their metadata, so the attribute comes first.
    mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
    return AutoresetMode(mode) if mode else None


def with_final_obs(info: dict[str, Any]) -> dict[str, Any]:
    """Returns `info` with the last observations under Gymnasium's name for them."""
    for name in _OTHER_NAMES:
        if name in info:
            return {FINAL_OBS if key == name else key: value for key, value in info.items()}
    return info


def tried_mode(start: Callable[[], None], step: Callable[[int], Outcome]) -> AutoresetMode | None:
    """Plays for a moment, and returns the autoreset mode, or None if that does not tell.

    It is same-step if `info` has a last observation, if equally long episodes follow each other
    without a gap, or if the step after an end has a reward, ends, or heeds its action. `start`
    resets all copies with one seed, and `step` takes the random actions of a seed.
    """
    start()
    played: list[Outcome] = []
    deadline, ends = time.monotonic() + _SECONDS, np.zeros(1, np.int64)
    while len(played) < _MOST_STEPS and time.monotonic() < deadline:
        outcome = step(len(played))
        played.append(outcome)
        if outcome.has_final_obs and outcome.ended.any():
            return AutoresetMode.SAME_STEP
        ends = ends + outcome.ended
        if ends.min() > 1 and (ends - 1).sum() >= _ENOUGH_EPISODES:
            break
    ended = np.array([outcome.ended for outcome in played])
    if not ended[:-1].any():
        return None
    if mode := _by_lengths(ended):
        return mode
    # The step that only resets a copy has no reward, ends nothing, and ignores its action.
    is_eventful = np.array([outcome.ended | (outcome.reward != 0) for outcome in played])
    if (ended[:-1] & is_eventful[1:]).any() or _heeds_action(start, step, played):
        return AutoresetMode.SAME_STEP
    return None


def _by_lengths(ended: Array) -> AutoresetMode | None:
    """Tells the mode from equally long episodes, between which a step that only resets shows."""
    ends = [np.flatnonzero(copy) + 1 for copy in ended.T if copy.any()]
    firsts = {int(own[0]) for own in ends}
    gaps = np.concatenate([np.diff(own) for own in ends])
    if len(gaps) < _ENOUGH_EPISODES or len(set(gaps)) > 1:
        return None
    if gaps[0] == 1 and min(firsts) > 1:
        raise InputError(
            "This vector environment never resets a copy whose episode has ended. Let it, or set "
            'metadata["autoreset_mode"] to "Disabled" and take options["reset_mask"] in reset.'
        )
    if firsts == {gaps[0]}:
        return AutoresetMode.SAME_STEP
    return AutoresetMode.NEXT_STEP if firsts == {gaps[0] - 1} else None


def _heeds_action(
    start: Callable[[], None], step: Callable[[int], Outcome], played: list[Outcome]
) -> bool:
    """Returns whether the action after an episode's end changes the next observation."""
    after = next(number for number, outcome in enumerate(played, 1) if outcome.ended.any())
    copies = played[after - 1].ended

    def is_repeated(last_seed: int) -> bool:
        start()
        for seed in range(after):
            step(seed)
        seen = step(last_seed).observations
        return np.array_equal(seen[copies], played[after].observations[copies])

    others = range(_MOST_STEPS, _MOST_STEPS + _OTHER_ACTIONS)
    return is_repeated(after) and not all(map(is_repeated, others))
