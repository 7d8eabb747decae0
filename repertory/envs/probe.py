"""Tries and times an environment with a few random steps."""

import dataclasses
import time

import numpy as np
from gymnasium.spaces import Box

from repertory.envs.copies import Copies
from repertory.envs.pace import Pace
from repertory.envs.vector import VectorCopies
from repertory.errors import InputError
from repertory.experience.rows import FINAL
from repertory.spaces.agent import MASK, Spaces

_STEPS, _SECONDS = 64, 2.0
_THOROUGH_STEPS, _THOROUGH_SECONDS = 2000, 10.0
_QUICK_RESET_SECONDS = 0.02
_USUAL_EPISODE_STEPS = 200


@dataclasses.dataclass(frozen=True)
class Probe:
    faults: list[str]
    """Those that the environment got over."""
    stepping: Pace
    resetting: Pace
    """Its `steps` are resets."""
    episode_steps: float
    """A guess, if no episode ended."""
    is_vector: bool
    copies: int
    """That one step takes along."""

    @property
    def resetting_seconds(self) -> float:
        """One step's share of a reset."""
        return self.resetting.seconds / max(self.resetting.steps, 1) / self.episode_steps

    @property
    def pace(self) -> Pace:
        """Of one step, with its share of a reset."""
        shares = [(self.stepping, 1.0), (self.resetting, 1 / self.episode_steps)]
        weights = [(pace, share / max(pace.steps, 1)) for pace, share in shares]
        computing = sum(pace.computing * weight for pace, weight in weights)
        return Pace(1, computing, sum(pace.waiting * weight for pace, weight in weights))

    @property
    def wants_workers(self) -> bool:
        """A vector environment has its own way of running copies side by side."""
        return not self.is_vector and self.pace.is_slow()


def probe(copies: Copies, is_thorough: bool = False) -> Probe:
    """Raises if the environment does not get over its faults.

    If it `is_thorough`, a slow environment is timed for longer, since its steps may be uneven.
    """
    rng, stepping, episodes = np.random.default_rng(0), Pace(), 0
    for _ in range(2):  # The first may also load what all later ones use.
        with (resetting := Pace(steps=1)):
            copies.reset(range(len(copies)))
        if resetting.seconds < _QUICK_RESET_SECONDS:
            break
    _check_categories(copies)
    deadline = time.monotonic() + (_THOROUGH_SECONDS if is_thorough else _SECONDS)
    for taken in range(_THOROUGH_STEPS if is_thorough else _STEPS):
        if taken == _STEPS and not (stepping.is_slow() or resetting.is_slow()):
            break
        actions = found_spaces(copies).random_actions(copies.observations, rng)
        actions, has_ended = copies.spaces.for_env(actions), bool(copies.flags[0] & FINAL)
        with (pace := Pace(steps=1)):
            copies.step(actions)
        episodes += has_ended
        if not copies.faults.streaks:  # Making a copy anew is no step.
            (resetting if has_ended else stepping).add(pace)
        _check_categories(copies)
        if time.monotonic() > deadline and not copies.faults.streaks:
            break
    length = max(stepping.steps / (episodes or 1), 1 if episodes else _USUAL_EPISODE_STEPS)
    is_vector = isinstance(copies, VectorCopies)
    return Probe(copies.faults.drain(), stepping, resetting, length, is_vector, len(copies))


def found_spaces(copies: Copies) -> Spaces:
    """The spaces, with a mask if `info` has had one so far."""
    if copies.infos.has_masks:
        return dataclasses.replace(copies.spaces, mask=MASK)
    return copies.spaces


def _check_categories(copies: Copies) -> None:
    """A Box's bounds are not used, but a category outside its space could not be encoded."""
    spaces, shown = copies.spaces, copies.observations
    for agent in spaces.present(shown):
        name, seen = spaces.names[agent], spaces.of_agent(agent, shown)
        for leaf in spaces.members[agent].leaves:
            value = seen[leaf.name][0]
            if not isinstance(leaf.space, Box) and not leaf.space.contains(value):
                raise InputError(
                    f"{name and name + ': '}{leaf.name} is {value}, which is outside its space, "
                    f"{leaf.space}. Correct observation_space."
                )
