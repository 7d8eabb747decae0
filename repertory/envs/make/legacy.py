"""Lets environments that were written for the old Gym API, or for no API, work as Gymnasium's."""

from typing import Any

import gymnasium

from repertory.errors import InputError
from repertory.spaces.agent import Spaces
from repertory.system.user_code import takes


class AnyApi(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Accepts four values from `step`, and a `reset` that takes no seed or returns no info."""

    def __init__(self, env: Any) -> None:
        for name in ("reset", "step", "observation_space", "action_space"):
            if getattr(env, name, None) is None:
                raise InputError(
                    f"{type(env).__name__} is not an environment: it has no {name}. "
                    "See examples/glider.py for all that one needs."
                )
        super().__init__(env if isinstance(env, gymnasium.Env) else _Foreign(env))
        self._inner = env
        self._takes_seed = takes(env.reset, "seed")

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        arguments = {} if options is None else {"options": options}
        if self._takes_seed:
            arguments["seed"] = seed
        elif seed is not None and callable(getattr(self._inner, "seed", None)):
            self._inner.seed(seed)
        result = self._inner.reset(**arguments)
        return result if self._has_info(result) else (result, {})

    def step(self, action: Any) -> Any:
        result = self._inner.step(action)
        if len(result) == 5:
            return result
        if len(result) != 4:
            raise ValueError("step must return (observation, reward, terminated, truncated, info)")
        observation, reward, done, info = result
        truncated = bool(done and info and info.get("TimeLimit.truncated"))
        return observation, reward, done and not truncated, truncated, info

    def _has_info(self, result: Any) -> bool:
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            return False
        # An observation can itself be a pair that ends in a dict.
        space = self.observation_space
        last = space[1] if isinstance(space, gymnasium.spaces.Tuple) and len(space) == 2 else None
        ambiguous = isinstance(last, gymnasium.spaces.Dict) and last.keys() == result[1].keys()
        return not (ambiguous and space.contains(result))


class _Foreign(gymnasium.Env[Any, Any]):
    """Stands in for an object that is no `gymnasium.Env`, so that wrappers accept it."""

    def __init__(self, env: Any) -> None:
        self._env = env
        spaces = Spaces.of(env.observation_space, env.action_space)
        self.observation_space, self.action_space = spaces.observation, spaces.env_action

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def close(self) -> None:
        if hasattr(self._env, "close"):
            self._env.close()
