"""Finds by trial how many threads make updates fastest.

It depends on the networks' sizes and on how busy the actors keep the same cores, so no rule of
thumb holds: a second thread can halve the time of an update, or multiply it.
"""

import math
import time
from dataclasses import dataclass

import torch

_TRIAL_SECONDS = 0.2
# The first trials are the least sure, since the run is still starting. Rests double between these.
_FIRST_REST_SECONDS, _LONGEST_REST_SECONDS = 2.0, 60.0
# Idle threads spin, which slows the actors, so more of them must win clearly.
_REQUIRED_GAIN = 0.9
_STARVED = 0.15
# Where more threads have won, a trial of fewer costs speed. Rests are then so many times as long.
_REST_FOR_TRIAL = 15
# An update that takes this share of the trial's quickest shows that things have changed, as they do
# when it has been compiled.
_OUTDATED = 0.5


@dataclass
class _Trial:
    """The seconds that some updates took on one number of threads."""

    threads: int
    updates: int = 0
    busy: float = 0.0
    waited: float = 0.0
    quickest: float = math.inf

    def add(self, busy: float, waited: float) -> None:
        self.updates += 1
        self.busy += busy
        self.waited += waited
        self.quickest = min(self.quickest, busy)

    @property
    def per_update(self) -> float:
        return (self.busy + self.waited) / self.updates

    @property
    def is_starved(self) -> bool:
        return self.waited >= _STARVED * self.busy


class ThreadTuner:
    """Doubles the threads while that helps, rests on the best number, and starts over."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._rest = _FIRST_REST_SECONDS
        self._start_over()

    def record(self, busy: float, waited: float) -> None:
        """Takes the seconds that one update took, and those spent waiting for its batch."""
        if self._rest_until is None:
            trial = self._trials[-1]
            trial.add(busy, waited)
            if trial.busy >= _TRIAL_SECONDS:
                self._judge(trial)
        elif time.monotonic() >= self._rest_until or busy <= _OUTDATED * self._best.quickest:
            self._start_over()

    def _start_over(self) -> None:
        self._rest_until: float | None = None
        self._trials: list[_Trial] = []
        self._try(1)
        self._best = self._trials[0]

    def _try(self, threads: int) -> None:
        self._trials.append(_Trial(threads))
        torch.set_num_threads(threads)

    def _judge(self, trial: _Trial) -> None:
        if trial.per_update < _REQUIRED_GAIN * self._best.per_update:
            self._best = trial
        if trial is self._best and trial.threads < self._most and not trial.is_starved:
            self._try(min(2 * trial.threads, self._most))
        else:
            self._settle()

    def _settle(self) -> None:
        torch.set_num_threads(self._best.threads)
        rest = self._rest
        if self._best.threads > 1:
            spent = sum(trial.busy for trial in self._trials)
            rest = max(rest, _REST_FOR_TRIAL * spent)
        self._rest_until = time.monotonic() + min(rest, _LONGEST_REST_SECONDS)
        self._rest = min(2 * self._rest, _LONGEST_REST_SECONDS)
