"""Finds by trial how many threads make updates fastest.

It depends on the networks' sizes and on how busy the actors keep the same cores, so no rule of
thumb holds: a second thread can halve the time of an update, or multiply it.
"""

import time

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


class ThreadTuner:
    def __init__(self, most: int) -> None:
        self._most = most
        self._best = (1, float("inf"))
        self._rest_until, self._rest = 0.0, _FIRST_REST_SECONDS
        self._spent = self._quickest = 0.0
        self._use(1)

    def record(self, busy: float, waited: float) -> None:
        """Takes the seconds that one update took, and those spent waiting for its batch."""
        if time.monotonic() < self._rest_until and busy > _OUTDATED * self._quickest:
            return
        if self._rest_until:
            self._rest_until, self._best, self._spent = 0.0, (1, float("inf")), 0.0
            self._use(1)
            return
        self._trial.append((busy, waited))
        self._spent += busy
        busy_total, waited_total = map(sum, zip(*self._trial, strict=True))
        if busy_total < _TRIAL_SECONDS:
            return
        per_update = (busy_total + waited_total) / len(self._trial)
        if per_update < self._best[1] * _REQUIRED_GAIN:
            self._best = (self._threads, per_update)
            self._quickest = min(seconds for seconds, _ in self._trial)
            if self._threads < self._most and waited_total < _STARVED * busy_total:
                self._use(min(2 * self._threads, self._most))
                return
        self._use(self._best[0])
        earned = min(_REST_FOR_TRIAL * self._spent, _LONGEST_REST_SECONDS) * (self._threads > 1)
        self._rest_until = time.monotonic() + max(self._rest, earned)
        self._rest = min(2 * self._rest, _LONGEST_REST_SECONDS)

    def _use(self, threads: int) -> None:
        self._threads = threads
        self._trial: list[tuple[float, float]] = []
        torch.set_num_threads(threads)
