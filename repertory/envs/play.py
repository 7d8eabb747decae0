"""Plays whole episodes, for evaluation."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from repertory.envs.copies import Copies
from repertory.rows import FINAL, FIRST, IDLE, Array
from repertory.seeds import replacement_seed
from repertory.spaces import Observations
from repertory.teams.spaces import RETURNS

MAX_WAVE = 50
"""The most copies that play at once."""

_MAX_ATTEMPTS = 5

Player: TypeAlias = Callable[[Observations, Array], Array]
"""Gives the actions for some copies' observations and flags. It may remember their episodes."""


@dataclass
class Scores:
    """Raw returns and lengths, in the order of the seeds."""

    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    agents: list[list[float]] = field(default_factory=list)
    """In a game, each agent's return."""
    seeds: list[int] = field(default_factory=list)
    """Those that were played in the end."""

    def extend(self, more: "Scores") -> None:
        for name, values in vars(more).items():
            getattr(self, name).extend(values)


def play(
    copies: Copies, act: Player, seeds: Sequence[int], max_steps: int
) -> Generator[None, None, Scores]:
    """Plays one episode for each seed, and yields after every step so that others get a turn.

    Episodes start together in waves, and each is played to its end. Taking the first to finish
    would favour short ones. One that a fault cuts short is played again from another seed; only
    if that keeps happening does it count with what it had earned.
    """
    returns, lengths = np.zeros(len(seeds)), np.zeros(len(seeds), np.int64)
    seeds, waiting = list(seeds), list(range(len(seeds)))
    rng = np.random.default_rng(seeds)
    attempts = np.zeros(len(seeds), np.int64)
    so_far = copies.observations.get(RETURNS, np.zeros((len(copies), 0)))
    agents = np.zeros((len(seeds), so_far.shape[1]))
    while waiting:
        wave, waiting = waiting[: len(copies)], waiting[len(copies) :]
        spare = [seeds[wave[0]]] * (len(copies) - len(wave))
        copies.reset([seeds[episode] for episode in wave] + spare)
        total, steps = np.zeros(len(copies)), np.zeros(len(copies), np.int64)
        playing = np.arange(len(copies)) < len(wave)
        cut = np.zeros_like(playing)
        earned = np.zeros_like(so_far)
        while playing.any():
            copies.step(copies.spaces.for_env(act(copies.observations, copies.flags)), playing)
            moved = playing & (copies.flags & IDLE == 0)
            total += copies.reward * moved
            steps += moved
            cut |= moved & (copies.flags & FIRST != 0)
            earned[moved & ~cut] = so_far[moved & ~cut]
            playing &= ~cut & (copies.flags & FINAL == 0) & (steps < max_steps)
            yield
        returns[wave], lengths[wave] = total[: len(wave)], steps[: len(wave)]
        agents[wave] = earned[: len(wave)]
        attempts[wave] += 1
        for copy, episode in enumerate(wave):
            if not cut[copy]:
                copies.faults.streaks.pop(copy, None)
            elif attempts[episode] < _MAX_ATTEMPTS:
                seeds[episode] = replacement_seed(rng)
                waiting.append(episode)
    return Scores(returns.tolist(), lengths.tolist(), agents.tolist(), seeds)


def finish(episodes: Generator[None, None, Scores]) -> Scores:
    while True:
        try:
            next(episodes)
        except StopIteration as end:
            scores: Scores = end.value
            return scores
