"""Tries and times an environment with a few random steps."""

import dataclasses
import time

import numpy as np

from repertory.envs.check.clocks import Clocks
from repertory.envs.check.starts import Start, may_repeat
from repertory.envs.check.survey import Survey
from repertory.envs.check.time_limit import TimeLimit
from repertory.envs.step.copies import Copies
from repertory.envs.step.in_process import InProcessCopies
from repertory.envs.step.pace import Pace
from repertory.envs.step.vector import VectorCopies
from repertory.experience.rows import FINAL, Array
from repertory.spaces.agent import MASK, Spaces
from repertory.system.family import Family

_STEPS, _SECONDS = 64, 2.0
_THOROUGH_STEPS, _THOROUGH_SECONDS = 5000, 10.0
_ENOUGH_STEPS = 500
_MASK_STEPS, _MASK_SECONDS = 2000, 1.0
_TEXT_RESETS = 16
_QUICK_RESET_SECONDS, _LONG_RESET_SECONDS = 0.02, 30.0
_USUAL_STEPS, _LONGEST_GUESS = 200, 1000


@dataclasses.dataclass(frozen=True)
class Footprint:
    """What one more copy takes of a machine, with the programs that it starts."""

    bytes: int = 0
    tasks: int = 1
    """Processes and threads."""
    starting_seconds: float = 0.0
    """The processor's time for making and resetting it."""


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
    episode_limit: int | None
    agent_limit: int | None
    """The declared time limit in one agent's steps, even if a wrapper repeats its actions."""
    elsewhere: float
    """The processor's seconds for a step in other threads and programs, which look like waiting."""
    varies_starts: bool
    """Whether a reset without a seed has been seen to start another episode."""
    footprint: Footprint = Footprint()

    @property
    def likely_episode_steps(self) -> float:
        """`episode_steps`, or the time limit if no episode has ended."""
        if self.survey.lengths or not self.episode_limit:
            return self.episode_steps
        return min(self.episode_limit, _LONGEST_GUESS)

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


def probe(
    copies: InProcessCopies, is_thorough: bool = False, limit: TimeLimit | None = None
) -> Probe:
    """Steps the copies at random, and raises if the environment does not get over its faults.

    If it `is_thorough`, it goes on while steps are slow, and so may be uneven, and until it has
    seen an episode end and the reward change. The `limit` is told how long each call takes.
    """
    rng, stepping, episodes = np.random.default_rng(0), Pace(), 0
    survey = Survey()
    limit = limit or TimeLimit(copies.faults.factory.config)
    resetting, varies_starts = _try_resets(copies, limit)
    survey.see(copies)
    clocks, agent_limit = Clocks(copies), None
    elsewhere = _seconds_elsewhere()
    deadline = time.monotonic() + (_THOROUGH_SECONDS if is_thorough else _SECONDS)
    for taken in range(_THOROUGH_STEPS if is_thorough else _STEPS):
        has_seen_all = taken >= _ENOUGH_STEPS and episodes and len(survey.rewards) > 1
        if has_seen_all and not (stepping.is_slow() or resetting.is_slow()):
            break
        actions = random_actions(copies, rng)
        has_ended = bool(copies.flags[0] & FINAL)
        pace = Pace(steps=1)
        with limit.timing(is_step=True), pace:
            copies.step(actions)
        if not taken:
            agent_limit = clocks.limit()
        episodes += has_ended
        if not copies.faults.streaks:  # Making a copy anew is no step.
            (resetting if has_ended else stepping).add(pace)
        survey.see(copies)
        if time.monotonic() > deadline and not copies.faults.streaks:
            break
    elsewhere = max(_seconds_elsewhere() - elsewhere, 0)
    length = max(stepping.steps / episodes, 1) if episodes else max(stepping.steps, _USUAL_STEPS)
    if copies.faults.factory.config.strict:
        if copies.faults.factory.may_give_masks:
            _look_for_mask(copies, survey, rng)
        _look_for_other_texts(copies)
    return Probe(
        faults=copies.faults.drain(),
        stepping=stepping,
        resetting=resetting,
        episode_steps=length,
        is_vector=isinstance(copies, VectorCopies),
        copies=len(copies),
        survey=survey,
        episode_limit=copies.faults.factory.episode_limit,
        agent_limit=agent_limit,
        elsewhere=elsewhere / max(stepping.steps, 1),
        varies_starts=varies_starts,
    )


def _try_resets(copies: InProcessCopies, limit: TimeLimit) -> tuple[Pace, bool]:
    """Returns the pace of a reset, and whether a second has been seen to start another episode."""
    first, second = Pace(steps=1), Pace(steps=1)
    with limit.timing(), first:
        copies.reset(range(len(copies)))
    if first.seconds < _QUICK_RESET_SECONDS:
        return first, False
    # The first may also have loaded what all later ones use. Resets can take minutes, so the
    # second one answers another question too.
    start = Start(copies) if may_repeat(copies) else None
    if not start and first.seconds > _LONG_RESET_SECONDS:
        return first, False
    with limit.timing(), second:
        if start:
            return second, not start.comes_again() and not copies.faults.lines
        copies.reset(range(len(copies)))
    return second, False


def _seconds_elsewhere() -> float:
    other_threads = time.process_time() - time.thread_time()
    return other_threads + Family().descendants_seconds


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
