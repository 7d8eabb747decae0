"""A run's budgets of steps, episodes, time and generations. It stops when any one is spent."""

from collections.abc import Mapping
from typing import Any

from repertory.config.schema import Config

COUNTERS = {
    "steps": "env_steps",
    "episodes": "episodes",
    "seconds": "wall_seconds",
    "generations": "updates",
}
TARGETS = ("target_return", "evaluation.target")
LIMITS = (*COUNTERS, *TARGETS)
"""The keys that say when a run ends, and not what it learns."""


def shares_used(config: Config, counters: Mapping[str, Any]) -> dict[str, float]:
    """Returns the share that is spent of each budget that is set, by its key."""
    budgets = {key: getattr(config, key) for key in COUNTERS}
    return {key: counters[COUNTERS[key]] / budget for key, budget in budgets.items() if budget}
