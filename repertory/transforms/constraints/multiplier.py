"""One limit's Lagrange multiplier, steered by a PI controller (Stooke et al. 2020).

Two things differ from the paper, so that one set of gains serves any task. The error and the
multiplier are relative, so units do not matter. And the limit is meant for the policy that is
shipped, which does not explore. Training's cost is therefore trusted only for quick changes, and
evaluations give the level.
"""

import math
from dataclasses import dataclass

_PROPORTIONAL_GAIN, _INTEGRAL_GAIN = 2.0, 0.4
"""A policy integrates its gradient, so the integral alone would make the two swing."""
_LAST_INTEGRAL_GAIN = 0.12
"""At the end of the budget, so that the multiplier settles."""
_EVALUATION_GAIN = 0.15
_MARGIN_INTERVALS = 1.4
"""An evaluation must clear the limit by one interval. Aiming at just that, half would fail."""
_MARGIN_EPISODES = 100
"""The interval is of at most so many, since a run's final score must confirm the limit too."""
_FORGETTING_PERIODS = 2
_OUTPUT_AT_ONE = 2.5
"""The multiplier is the square of the controller's output, in this unit. Faster growth would drown
the reward before a new policy could answer, and a critic is slow to recover from that."""
_ERROR_PERIODS, _LARGE_ERROR = 10, 3
_TREND_PERIODS, _LAST_DAMPING = 4, 3
_EVALUATION_PERIODS = 3
"""An evaluation speaks for at most so many."""
_ERROR_AT_FLOOR = -0.5
"""A cost of 0 under a limit of 0 may have room to spare, which only a lower price can show."""


@dataclass
class Multiplier:
    """Checkpoints hold its fields in this order."""

    value: float = 0.0
    """At 1, the penalty is as large as the reward."""
    integral: float = 0.0
    total_cost: float = 0.0
    recent_cost: float = 0.0
    recent_steps: float = 0.0
    usual_error: float = 0.0
    exploring_cost: float = 0.0
    """What an episode of training costs more than one of an evaluation."""
    margin: float = 0.0
    """How far below the limit a mean must be for evaluations to show that it is kept."""
    most_episodes: float = 0.0
    cost_since_evaluation: float = 0.0
    """The sum over the periods of an episode's cost in training."""
    periods_since_evaluation: float = 0.0
    trend: float = 0.0
    """The mean excess of the last few periods."""
    usual_trend: float = 0.0

    @property
    def step_cost(self) -> float:
        """The mean over about the last period."""
        return self.recent_cost / self.recent_steps if self.recent_steps else 0.0

    def take(self, total_cost: float, steps: float, periods: float) -> None:
        kept = math.exp(-periods)
        self.recent_cost = kept * self.recent_cost + total_cost - self.total_cost
        self.recent_steps = kept * self.recent_steps + steps
        self.total_cost = total_cost

    def steer(self, cost: float, limit: float, periods: float, progress: float) -> None:
        """`cost` is that of an episode of training."""
        self.cost_since_evaluation += cost * periods
        self.periods_since_evaluation += periods

        excess = cost - self.exploring_cost - (limit - self.margin)
        error = self._error(excess, periods, progress)
        gain = _INTEGRAL_GAIN + progress * (_LAST_INTEGRAL_GAIN - _INTEGRAL_GAIN)
        self.integral = max(self.integral + gain * error * periods, 0.0)
        output = max(self.integral + _PROPORTIONAL_GAIN * error, 0.0)
        self.value = (output / _OUTPUT_AT_ONE) ** 2

    def correct(self, cost: float, ci95: float, episodes: int, limit: float) -> None:
        """`cost` is the mean over an evaluation's episodes."""
        if not (periods := self.periods_since_evaluation):
            return
        in_training = self.cost_since_evaluation / periods
        self.cost_since_evaluation = self.periods_since_evaluation = 0.0
        weight = -math.expm1(-max(periods, 1) / _FORGETTING_PERIODS)
        self.exploring_cost += weight * (in_training - cost - self.exploring_cost)
        self.most_episodes = min(max(self.most_episodes, episodes), _MARGIN_EPISODES)
        narrowest = ci95 * math.sqrt(episodes / self.most_episodes)
        self.margin += weight * (_MARGIN_INTERVALS * narrowest - self.margin)

        # Near a limit of 0, an excess that breaks it is lost in the noise of exploring.
        error = _relative_excess(cost + ci95, limit)
        change = _EVALUATION_GAIN * error * min(periods, _EVALUATION_PERIODS)
        self.integral = max(self.integral + change, 0.0)

    def _error(self, excess: float, periods: float, progress: float) -> float:
        """From -1 to 1, by how the excess compares with those before it.

        Its ratio to the limit would not do, since a cost may be rare or have a large constant part.
        """
        self.trend += (excess - self.trend) * periods / _TREND_PERIODS
        self.usual_trend += (abs(self.trend) - self.usual_trend) * periods / _ERROR_PERIODS
        self.usual_error += (abs(excess) - self.usual_error) * periods / _ERROR_PERIODS
        if not self.usual_error:
            return 0.0
        error = excess / max(_LARGE_ERROR * self.usual_error, abs(excess))
        # An excess that keeps changing its sign is noise, or a quick policy's answer to the gains.
        steadiness = min(self.usual_trend / self.usual_error, 1.0)
        return error * math.pow(steadiness, _LAST_DAMPING * progress)


def _relative_excess(cost: float, limit: float) -> float:
    """From -1 to 1."""
    if cost == limit == 0:
        return _ERROR_AT_FLOOR
    return (cost - limit) / (abs(cost) + abs(limit))
