"""`env.seed_every_reset`: gives a seed to the resets that would have none."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import SyncVectorEnv, VectorEnv

from repertory.system.seeds import replacement_seed


def seedable_envs(env: Any) -> list[Any]:
    """Returns the environments whose `reset` can be reached from this process.

    Of the vector environments, only a SyncVectorEnv has any.
    """
    if not isinstance(env, VectorEnv):
        return [env]
    return list(env.unwrapped.envs) if isinstance(env.unwrapped, SyncVectorEnv) else []


def seed_every_reset(env: Any) -> None:
    """Replaces `reset` in place, because games have no wrapper class in common with the rest."""
    for each in seedable_envs(env):
        each.reset = _SeededReset(each.reset)


class _SeededReset:
    """A `reset` that draws each missing seed from the last one that it was given."""

    def __init__(self, reset: Callable[..., Any]) -> None:
        self._reset = reset
        self._seeds = np.random.default_rng()

    def __call__(self, seed: int | None = None, **arguments: Any) -> Any:
        if seed is None:
            seed = replacement_seed(self._seeds)
        else:
            self._seeds = np.random.default_rng(seed)
        return self._reset(seed=seed, **arguments)
