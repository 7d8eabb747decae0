"""Plays whole episodes, for evaluation."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import numpy as np

from repertory.envs.outputs.infos import Totals, add_totals
from repertory.envs.step.copies import Copies
from repertory.envs.step.vector import VectorCopies
from repertory.experience.rows import FINAL, FIRST, IDLE, Array
from repertory.spaces.agent import Observations
from repertory.spaces.game import RETURNS

MAX_WAVE = 50
"""The most copies that play at once."""

_ATTEMPTS = 2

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
    at_limit: list[bool] = field(default_factory=list)
    """It had not ended after the most steps allowed."""
    infos: list[Totals] = field(default_factory=list)
    """The numbers in `info` at its last step."""
    failed: list[bool] = field(default_factory=list)
    """A fault ended it each time that it was tried."""

    @property
    def info_totals(self) -> Totals:
        totals: Totals = {}
        for info in self.infos:
            add_totals(totals, info)
        return totals

    def extend(self, more: "Scores") -> None:
        for name, values in vars(more).items():
            getattr(self, name).extend(values)


@dataclass(frozen=True)
class Limits:
    """When an episode is stopped, and counts with what it has earned."""

    max_steps: int
    patience: int | None = None
    """In steps since its return reached a new height."""
    floor: float | None = None


class EpisodeRecorder(Protocol):
    """Is shown each wave of episodes as it is played."""

    def begin(self, copies: Copies) -> None: ...

    def act(self, actions: Array) -> None:
        """Before the environment gets them, since it may change them in place."""

    def see(self, copies: Copies, moved: Array) -> None:
        """The copies that have `moved` show what came of their actions."""

    def end(self, copy: int, episode: int, is_cut: bool) -> None:
        """Only for an episode that counts, and is not played again."""


def play(
    copies: Copies,
    act: Player,
    seeds: Sequence[int],
    max_steps: int,
    recorder: EpisodeRecorder | None = None,
) -> Generator[Array | None, None, Scores]:
    return play_each(copies, lambda _: act, seeds, Limits(max_steps), recorder)


def play_each(
    copies: Copies,
    players: Callable[[list[int]], Player],
    seeds: Sequence[int],
    limits: Limits,
    recorder: EpisodeRecorder | None = None,
) -> Generator[Array | None, None, Scores]:
    """Plays one episode for each seed. It yields which copies have stepped and play on.

    Episodes start together in waves, and each is played to its end. Taking the first to finish
    would favour short ones. One that a fault cuts short is tried once more, and then counts with
    what it had earned. Another seed in its place would hide the faults that the policy causes.
    `players` is told the number of each copy's episode. While it waits for worker processes, it
    yields None.
    """
    seeds, waiting = list(seeds), list(range(len(seeds)))
    ends = np.zeros((len(seeds), _Wave(copies, 0).ends.shape[1]))
    attempts = np.zeros(len(seeds), np.int64)
    at_limit, failed = np.zeros((2, len(seeds)), np.bool_)
    infos: list[Totals] = [{} for _ in seeds]
    while waiting:
        # A fault in a vector environment ends all its episodes, so each is tried again by itself.
        width = 1 if attempts[waiting[0]] and isinstance(copies, VectorCopies) else len(copies)
        episodes, waiting = waiting[:width], waiting[width:]
        padded = episodes + episodes[:1] * (len(copies) - len(episodes))
        copies.reset([seeds[episode] for episode in padded])
        while not copies.receive():
            yield None
        wave = _Wave(copies, len(episodes))
        yield from wave.play(players(padded), limits, recorder)
        ends[episodes] = wave.ends[: len(episodes)]
        at_limit[episodes] = wave.at_limit[: len(episodes)]
        failed[episodes] = wave.cut[: len(episodes)]
        attempts[episodes] += 1
        for copy, episode in enumerate(episodes):
            infos[episode] = wave.infos.get(copy, {})
            if not failed[episode] or ends[episode, 1] > 1:  # The copy itself is not broken.
                copies.faults.streaks.pop(copy, None)
            if failed[episode] and attempts[episode] < _ATTEMPTS:
                waiting.append(episode)
                continue
            if recorder:
                recorder.end(copy, episode, bool(wave.cut[copy]))
    returns, lengths = ends[:, 0].tolist(), ends[:, 1].astype(int).tolist()
    agents = ends[:, 2:].tolist()
    return Scores(returns, lengths, agents, seeds, at_limit.tolist(), infos, failed.tolist())


class _Wave:
    def __init__(self, copies: Copies, episodes: int) -> None:
        self._copies = copies
        self._agents = copies.observations.get(RETURNS, np.zeros((len(copies), 0)))
        self._playing = np.arange(len(copies)) < episodes
        self.cut, self.at_limit = np.zeros((2, len(copies)), np.bool_)
        self.ends = np.zeros((len(copies), 2 + self._agents.shape[1]))
        """Each copy's return, its length, and its agents' returns."""
        self.infos: dict[int, Totals] = {}

    def play(
        self, act: Player, limits: Limits, recorder: EpisodeRecorder | None
    ) -> Iterator[Array | None]:
        copies, playing, (total, steps) = self._copies, self._playing, self.ends.T[:2]
        highest, reached_at = np.zeros((2, len(copies)))
        finals: dict[int, Totals] = {}
        copies.infos.finals = finals
        if recorder:
            recorder.begin(copies)
        while playing.any():
            actions = copies.spaces.for_env(act(copies.observations, copies.flags))
            if recorder:
                recorder.act(actions)
            copies.step(actions, playing)
            while not copies.receive():
                yield None
            moved = playing & (copies.flags & IDLE == 0)
            total += copies.reward * moved
            steps += moved
            self.cut |= moved & (copies.flags & FIRST != 0)
            if recorder:
                recorder.see(copies, moved & ~self.cut)
            if self._agents.size:
                np.copyto(self.ends[:, 2:], self._agents, where=(moved & ~self.cut)[:, None])
            if finals:  # A vector environment's copies play on, which must not count.
                for copy in np.flatnonzero(moved & (copies.flags & FINAL != 0)).tolist():
                    self.infos[copy] = finals.pop(copy, {})
            playing &= ~self.cut & (copies.flags & FINAL == 0)
            self.at_limit |= playing & (steps >= limits.max_steps)
            playing &= ~self.at_limit
            if limits.patience is not None:
                np.copyto(reached_at, steps, where=total > highest)
                np.maximum(highest, total, out=highest)
                playing &= steps - reached_at < limits.patience
            if limits.floor is not None:
                playing &= total >= limits.floor
            yield playing & moved


def finish(
    episodes: Generator[Any, None, Scores], then: Callable[[], None] | None = None
) -> Scores:
    while True:
        try:
            next(episodes)
        except StopIteration as end:
            scores: Scores = end.value
            return scores
        if then:
            then()
