"""Finds the time limit that an environment has been made with."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from repertory.envs.attributes import layers_of
from repertory.envs.games.interface import Game

_TIME_LIMIT = "_max_episode_steps"


def limit_of(env: Any) -> int | None:
    """Returns the most steps that an episode can take, if any layer says so."""
    limits = [int(limit) for limit in _limits(env) if isinstance(limit, Integral)]
    return min((limit for limit in limits if limit > 0), default=None)


def _limits(env: Any) -> Iterator[Any]:
    turns = len(env.agents) if isinstance(env, Game) and env.takes_turns else 1
    for layer in layers_of(env):
        own = getattr(layer, "__dict__", {})
        yield own.get(_TIME_LIMIT)
        if isinstance(env, Game) and isinstance(cycles := own.get("max_cycles"), Integral):
            yield cycles * turns
        if isinstance(layer, SyncVectorEnv):
            yield _longest([limit_of(copy) for copy in layer.envs])
        elif isinstance(layer, AsyncVectorEnv) and all(layer.call("has_wrapper_attr", _TIME_LIMIT)):
            yield _longest(list(layer.get_attr(_TIME_LIMIT)))


def _longest(limits: list[Any]) -> Any:
    return max(limits) if all(limits) else None
