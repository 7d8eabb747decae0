"""Plays whole episodes, for evaluation."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import numpy as np

from repertory.envs.outputs.actions_taken import correction_size
from repertory.envs.outputs.episodes import Figures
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
    """Whether each episode had not ended after the most steps allowed."""
    infos: list[Totals] = field(default_factory=list)
    """The numbers in `info` at each episode's last step."""
    figures: list[Figures] = field(default_factory=list)
    """The sums, means and maxima of those numbers over each episode's steps."""
    failed: list[bool] = field(default_factory=list)
    """Whether a fault ended each episode every time that it was tried."""
    corrected: list[int] = field(default_factory=list)
    """On how many steps of each an operator or a safety filter took another action."""
    largest_corrections: list[float] = field(default_factory=list)
    """As shares of the action's range."""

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
    """The limits at which an episode is stopped, and counts with its return so far."""

    max_steps: int
    patience: int | None = None
    """The most steps since its return reached a new height."""
    floor: float | None = None


class EpisodeRecorder(Protocol):
    """Follows each wave of episodes as it is played."""

    def begin(self, copies: Copies) -> None: ...

    def act(self, actions: Array) -> None:
        """Notes the actions before the environment gets them, since it may change them.

        It is called again if they have been corrected.
        """

    def see(self, copies: Copies, moved: Array) -> None:
        """Notes the rewards and observations of the copies that have `moved`."""

    def end(self, copy: int, episode: int, is_cut: bool) -> None:
        """Ends an episode that counts, and is not played again."""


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
    its return so far. Another seed in its place would hide the faults that the policy causes.
    `players` is told the number of each copy's episode. While it waits for worker processes, it
    yields None.
    """
    seeds, waiting = list(seeds), list(range(len(seeds)))
    attempts = np.zeros(len(seeds), np.int64)
    scored: dict[int, Scores] = {}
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
        attempts[episodes] += 1
        for copy, episode in enumerate(episodes):
            has_failed = bool(wave.failed[copy])
            if not has_failed or wave.lengths[copy] > 1:  # The copy itself is not broken.
                copies.faults.streaks.pop(copy, None)
            if has_failed and attempts[episode] < _ATTEMPTS:
                waiting.append(episode)
                continue
            scored[episode] = wave.score(copy, seeds[episode])
            if recorder:
                recorder.end(copy, episode, has_failed)
    scores = Scores()
    for episode in sorted(scored):
        scores.extend(scored[episode])
    return scores


class _Wave:
    """Episodes that start together, one on each of the first copies."""

    def __init__(self, copies: Copies, episodes: int) -> None:
        count = len(copies)
        self._copies = copies
        self._playing = np.arange(count) < episodes
        self._running_agent_returns = copies.observations.get(RETURNS, np.zeros((count, 0)))
        self._agent_returns = np.zeros(self._running_agent_returns.shape)
        self._returns = np.zeros(count)
        self._at_limit = np.zeros(count, np.bool_)
        self._infos: dict[int, Totals] = {}
        self._figures: dict[int, Figures] = {}
        self._largest_corrections = np.zeros(count)
        self._corrected = np.zeros(count, np.int64)
        self.lengths = np.zeros(count, np.int64)
        self.failed = np.zeros(count, np.bool_)

    def play(
        self, act: Player, limits: Limits, recorder: EpisodeRecorder | None
    ) -> Iterator[Array | None]:
        copies, playing, returns = self._copies, self._playing, self._returns
        highest, reached_at = np.zeros((2, len(copies)))
        finals: dict[int, Totals] = {}
        copies.infos.finals = finals
        copies.infos.episodes.latest.clear()
        copies.infos.actions_taken.drain()
        if recorder:
            recorder.begin(copies)
        while playing.any():
            # A controller would take the stale row of a copy that is not playing for a new one.
            flags = np.where(playing, copies.flags, copies.flags | IDLE)
            chosen = act(copies.observations, flags)
            actions = copies.spaces.for_env(chosen)
            if recorder:
                recorder.act(actions)
            copies.step(actions, playing)
            while not copies.receive():
                yield None
            played = playing.copy()
            moved = playing & (copies.flags & IDLE == 0)
            returns[moved] += copies.reward[moved]
            self.lengths[moved] += 1
            self.failed |= moved & (copies.flags & FIRST != 0)  # A fault has reset the copy.
            stepped = moved & ~self.failed
            if copies.infos.actions_taken.by_copy:
                taken = self._count_corrections(chosen, stepped)
                if recorder:
                    recorder.act(copies.spaces.for_env(taken))
            if recorder:
                recorder.see(copies, stepped)
            if self._agent_returns.size:
                self._agent_returns[stepped] = self._running_agent_returns[stepped]
            if finals:  # A vector environment's copies play on, which must not count.
                for copy in np.flatnonzero(moved & (copies.flags & FINAL != 0)).tolist():
                    self._infos[copy] = finals.pop(copy, {})
            playing &= ~self.failed & (copies.flags & FINAL == 0)
            self._at_limit |= playing & (self.lengths >= limits.max_steps)
            playing &= ~self._at_limit
            if limits.patience is not None:
                np.copyto(reached_at, self.lengths, where=returns > highest)
                np.maximum(highest, returns, out=highest)
                playing &= self.lengths - reached_at < limits.patience
            if limits.floor is not None:
                playing &= returns >= limits.floor
            for copy in np.flatnonzero(played & ~playing).tolist():
                self._figures[copy] = copies.infos.figures(copy)
            yield playing & moved

    def _count_corrections(self, chosen: Array, stepped: Array) -> Array:
        """Returns the actions that were taken."""
        copies, actions = self._copies, chosen.copy()
        for copy, taken in copies.infos.actions_taken.drain().items():
            if stepped[copy] and (size := correction_size(copies.spaces, chosen[copy], taken)):
                self._largest_corrections[copy] = max(self._largest_corrections[copy], size)
                self._corrected[copy] += 1
                actions[copy] = taken
        return actions

    def score(self, copy: int, seed: int) -> Scores:
        return Scores(
            returns=[float(self._returns[copy])],
            lengths=[int(self.lengths[copy])],
            agents=[self._agent_returns[copy].tolist()],
            seeds=[seed],
            at_limit=[bool(self._at_limit[copy])],
            infos=[self._infos.get(copy, {})],
            figures=[self._figures[copy]],
            failed=[bool(self.failed[copy])],
            largest_corrections=[float(self._largest_corrections[copy])],
            corrected=[int(self._corrected[copy])],
        )


def finish(
    episodes: Generator[Any, None, Scores], then: Callable[[], None] | None = None
) -> Scores:
    """Plays to the end, and calls `then` after each step."""
    while True:
        try:
            next(episodes)
        except StopIteration as end:
            scores: Scores = end.value
            return scores
        if then:
            then()
