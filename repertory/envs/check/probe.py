"""Tries and times an environment with a few random steps."""

import dataclasses
import time

import numpy as np

from repertory.envs.check.survey import Survey
from repertory.envs.step.copies import Copies
from repertory.envs.step.pace import Pace
from repertory.envs.step.vector import VectorCopies
from repertory.experience.rows import FINAL, Array
from repertory.spaces.agent import MASK, Spaces
from repertory.spaces.game import DRAW

_STEPS, _SECONDS = 64, 2.0
_THOROUGH_STEPS, _THOROUGH_SECONDS = 5000, 10.0
_ENOUGH_STEPS = 500
_MASK_STEPS, _MASK_SECONDS = 2000, 1.0
_TEXT_RESETS = 16
_QUICK_RESET_SECONDS = 0.02
_USUAL_STEPS = 200


@dataclasses.dataclass(frozen=True)
class Probe:
    faults: list[str]
    """The faults that the environment got over."""
    stepping: Pace
    resetting: Pace
    """The pace of resets, which count as its `steps`."""
    episode_steps: float
    """The mean length of an episode, which is a guess if none ended."""
    is_vector: bool
    copies: int
    """How many copies one step moves."""
    survey: Survey

    @property
    def resetting_seconds(self) -> float:
        """One step's share of a reset."""
        return self.resetting.seconds / max(self.resetting.steps, 1) / self.episode_steps

    @property
    def pace(self) -> Pace:
        """The pace of one step, with its share of a reset."""
        shares = [(self.stepping, 1.0), (self.resetting, 1 / self.episode_steps)]
        weights = [(pace, share / max(pace.steps, 1)) for pace, share in shares]
        computing = sum(pace.computing * weight for pace, weight in weights)
        return Pace(1, computing, sum(pace.waiting * weight for pace, weight in weights))

    @property
    def wants_workers(self) -> bool:
        """Whether it is slow, and no vector environment, which runs copies in its own way."""
        return not self.is_vector and self.pace.is_slow()


def probe(copies: Copies, is_thorough: bool = False) -> Probe:
    """Steps the copies at random, and raises if the environment does not get over its faults.

    If it `is_thorough`, it goes on while steps are slow, and so may be uneven, and until it has
    seen an episode end and the reward change.
    """
    rng, stepping, episodes = np.random.default_rng(0), Pace(), 0
    survey = Survey()
    for _ in range(2):  # The first may also load what all later ones use.
        resetting = Pace(steps=1)
        with resetting:
            copies.reset(range(len(copies)))
        if resetting.seconds < _QUICK_RESET_SECONDS:
            break
    survey.see(copies)
    deadline = time.monotonic() + (_THOROUGH_SECONDS if is_thorough else _SECONDS)
    for taken in range(_THOROUGH_STEPS if is_thorough else _STEPS):
        has_seen_all = taken >= _ENOUGH_STEPS and episodes and len(survey.rewards) > 1
        if has_seen_all and not (stepping.is_slow() or resetting.is_slow()):
            break
        actions = random_actions(copies, rng)
        has_ended = bool(copies.flags[0] & FINAL)
        pace = Pace(steps=1)
        with pace:
            copies.step(actions)
        episodes += has_ended
        if not copies.faults.streaks:  # Making a copy anew is no step.
            (resetting if has_ended else stepping).add(pace)
        survey.see(copies)
        if time.monotonic() > deadline and not copies.faults.streaks:
            break
    length = max(stepping.steps / episodes, 1) if episodes else max(stepping.steps, _USUAL_STEPS)
    if copies.faults.factory.config.strict:
        if copies.faults.factory.may_give_masks:
            _look_for_mask(copies, survey, rng)
        _look_for_other_texts(copies)
    is_vector = isinstance(copies, VectorCopies)
    return Probe(copies.faults.drain(), stepping, resetting, length, is_vector, len(copies), survey)


def _look_for_mask(copies: Copies, survey: Survey, rng: np.random.Generator) -> None:
    """Plays on, for an action mask that comes late in an episode. A later one ends the run."""
    spaces, deadline = copies.spaces, time.monotonic() + _MASK_SECONDS
    if spaces.mask or not spaces.mask_size:
        return
    for _ in range(_MASK_STEPS):
        if copies.infos.has_masks or time.monotonic() > deadline:
            return
        copies.step(random_actions(copies, rng))
        survey.see(copies)


def _look_for_other_texts(copies: Copies) -> None:
    """Resets a few times, so that the copies can refuse a text that changes by episode."""
    is_watched = set(copies.spaces.left_out) - set(copies.faults.factory.config.ignored)
    deadline = time.monotonic() + _SECONDS
    for seed in range(1, _TEXT_RESETS):
        if not is_watched or time.monotonic() > deadline:
            return
        copies.reset(range(seed, seed + len(copies)))


def found_spaces(copies: Copies) -> Spaces:
    """Returns the spaces, with an action mask if `info` has had one so far."""
    if copies.infos.has_masks:
        return dataclasses.replace(copies.spaces, mask=MASK)
    return copies.spaces


def random_actions(copies: Copies, rng: np.random.Generator) -> Array:
    """Returns a legal action for each copy, in the form that `step` takes."""
    return copies.spaces.for_env(found_spaces(copies).random_actions(copies.observations, rng))


def row_bytes(copies: Copies) -> list[bytes]:
    """Returns the newest rows for comparing, without the number that we draw for each game."""
    observations = [array for name, array in copies.observations.items() if name != DRAW]
    return [array.tobytes() for array in (*observations, copies.reward, copies.flags)]
