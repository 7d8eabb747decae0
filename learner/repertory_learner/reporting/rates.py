"""Measures the learner's recent pace."""

import time
from collections import deque
from typing import NamedTuple

from repertory.v1.run_pb2 import NamedReturn, Progress
from repertory_learner.training import Training

_WINDOW_SECONDS = 10.0


class _Mark(NamedTuple):
    time: float
    env_steps: int
    fraction: float
    waited: float


class Rates:
    def __init__(self, training: Training) -> None:
        self.waited = 0.0
        self._training = training
        self._marks: deque[_Mark] = deque()

    def mark(self) -> None:
        """Called after each fetch. Steps come in lumps, so rates run from one lump to another."""
        marks = self._marks
        marks.append(self._now())
        while len(marks) > 2 and marks[-1].time - marks[1].time > _WINDOW_SECONDS:
            marks.popleft()

    def progress(self) -> Progress:
        counters, now = self._training.counters, self._now()
        progress = Progress(
            env_steps=counters.env_steps,
            episodes=counters.episodes,
            updates=counters.updates,
            spare_updates=counters.spare_updates,
            updates_per_step=self._training.updates_per_step,
            fraction=now.fraction,
            mean_return=counters.mean_return,
            max_policy_lag=counters.max_policy_lag,
            waiting_share=1.0,
        )
        for group in self._training.recent_parts.values():
            progress.returns.extend(NamedReturn(name=name, value=v) for name, v in group.items())
        if len(self._marks) > 1:
            first, last = self._marks[0], self._marks[-1]
            usual_gap = (last.time - first.time) / (len(self._marks) - 1)
            if now.time - last.time > 2 * usual_gap:
                last = now
            seconds = last.time - first.time
            progress.steps_per_second = (last.env_steps - first.env_steps) / seconds
            progress.waiting_share = (last.waited - first.waited) / seconds
            if (advance := last.fraction - first.fraction) > 0:
                progress.seconds_left = (1 - now.fraction) * seconds / advance
        return progress

    def _now(self) -> _Mark:
        training = self._training
        return _Mark(time.monotonic(), training.counters.env_steps, training.progress, self.waited)
