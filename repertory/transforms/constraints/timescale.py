"""Measures training in periods: how long a change of a multiplier takes to show in the cost."""

import math
from dataclasses import dataclass

from repertory.extend import Clock

_GRADIENT_STEPS = 500
"""About what a policy needs to follow a change of its rewards."""
_USUAL_PERIODS, _LEAST_PERIODS = 100, 25
"""In a budget. A short run cannot afford to wait for as many gradient steps, or for episodes."""


@dataclass
class Timescale:
    total_steps: float = 0.0
    total_episodes: float = 0.0
    total_lengths: float = 0.0
    recent_episodes: float = 0.0
    recent_lengths: float = 0.0
    evaluated_length: float = 0.0
    gradient_steps: float = 0.0
    progress: float = 0.0

    def take(self, steps: float, episodes: float, lengths: float) -> float:
        """From the run's totals, notes the episodes that have ended. Returns the new steps."""
        new_steps, new_episodes = steps - self.total_steps, episodes - self.total_episodes
        if new_episodes > 0.01:  # Less is rounding.
            self.recent_episodes += new_episodes
            self.recent_lengths += lengths - self.total_lengths
        self.total_steps, self.total_episodes, self.total_lengths = steps, episodes, lengths
        return new_steps

    def length(self, streams: int) -> float:
        """The mean steps of an episode. Until one has ended, it goes by what else is known."""
        if self.recent_episodes:
            return self.recent_lengths / self.recent_episodes
        return max(self.evaluated_length, self.total_steps / streams)

    def advance(self, steps: float, streams: int, clock: Clock) -> float:
        """Returns the periods, at most one, that have passed with these steps.

        A period needs both the updates for the policy to change, and an episode of every stream.
        """
        progress = max(clock.progress - self.progress, 0)
        updates = (clock.gradient_steps - self.gradient_steps) / _GRADIENT_STEPS
        episodes = steps / (streams * self.length(streams))
        self.progress, self.gradient_steps = clock.progress, clock.gradient_steps
        learned = max(updates, _USUAL_PERIODS * progress)
        played = max(episodes, _LEAST_PERIODS * progress)
        periods = min(learned, played, 1.0)
        self.recent_episodes *= math.exp(-periods)
        self.recent_lengths *= math.exp(-periods)
        return periods
