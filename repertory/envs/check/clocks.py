"""Reads an environment's time limit in an agent's steps, which a wrapper may make longer."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any

from gymnasium import Env
from gymnasium.vector import SyncVectorEnv

from repertory.envs.attributes import layers_of
from repertory.envs.make.envpool import EnvPool
from repertory.envs.make.limits import limit_of
from repertory.envs.step.in_process import InProcessCopies
from repertory.spaces.agent import Spaces

_ATTRIBUTES = (
    ("_max_episode_steps", "_elapsed_steps"),  # Gymnasium's TimeLimit.
    ("_step_limit", "_step_count"),  # dm_control.
    ("max_cycles", "steps"),  # PettingZoo's games count in either.
    ("max_cycles", "frames"),
)
"""Where a layer keeps its time limit, and the steps that it has counted toward it."""


class Clocks:
    """The counters of an environment, as they were before a step."""

    def __init__(self, copies: InProcessCopies) -> None:
        self._copies = copies
        self._before = list(_readings(copies.first_env))

    def limit(self) -> int | None:
        """The most steps that an agent can take in an episode. Call it after that step.

        Under a wrapper that repeats actions, a counter has moved by more than one.
        """
        env, turns = self._copies.first_env, steps_in_round(self._copies.spaces)
        declared = [limit_of(env)]
        if not isinstance(env, Env):  # Else it is in a wrapper, which a curriculum may change.
            declared.append(self._copies.faults.factory.declared_limit)
        if isinstance(env, EnvPool):
            declared.append(env.time_limit)
        limits = [limit / turns for limit in declared if limit]
        for (_, before), (limit, after) in zip(self._before, _readings(env), strict=False):
            limits.append(limit / max(after - before, 1))
        return math.ceil(min(limits)) if limits else None


def steps_in_round(spaces: Spaces) -> int:
    """The environment's steps for each step of one agent, which are more in a game of turns."""
    return len(spaces.names) if getattr(spaces, "takes_turns", False) else 1


def _readings(env: Any) -> Iterator[tuple[float, float]]:
    for layer in layers_of(env):
        own = getattr(layer, "__dict__", {})
        for names in _ATTRIBUTES:
            limit, count = (own.get(name) for name in names)
            if isinstance(limit, Real) and isinstance(count, Real) and 0 < float(limit) < math.inf:
                yield float(limit), float(count)
        if isinstance(layer, SyncVectorEnv):
            yield from _readings(layer.envs[0])
