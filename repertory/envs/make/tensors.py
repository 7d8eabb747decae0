"""Vector environments in the style of GPU simulators, which take and give torch tensors."""

import sys
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from repertory.envs.outputs.infos import batched
from repertory.errors import InputError
from repertory.experience.rows import Array
from repertory.system.tensors import is_tensor, to_host


def as_vector(env: Any) -> Any:
    """Isaac Lab's environments are no VectorEnv, and say with `is_vector_env` that they batch."""
    bare = env.unwrapped if isinstance(env, gymnasium.Env) else env
    says_so = getattr(bare, "is_vector_env", False) is True
    return _Batch(env) if says_so and not isinstance(env, VectorEnv) else env


def device_of(observations: Any) -> Any:
    """Returns the device of the first tensor among the observations, if there is one."""
    if is_tensor(observations):
        return observations.device
    if isinstance(observations, Mapping):
        observations = tuple(observations.values())
    parts = observations if isinstance(observations, tuple) else ()
    return next(filter(None, map(device_of, parts)), None)


class OnHost:
    """Takes and gives NumPy arrays, for a vector environment whose tensors are on `device`."""

    def __init__(self, env: Any, device: Any) -> None:
        self.unwrapped = env.unwrapped
        self._env = env
        self._device = device

    def reset(self, seed: Any = None, options: dict[str, Array] | None = None) -> Any:
        if options:
            return self.started(*self._env.reset(options=self._to_device(options)))
        return self.started(*self._env.reset(seed=seed))

    def started(self, observations: Any, info: Any) -> tuple[Any, dict[str, Any]]:
        """Converts what the environment's own `reset` has returned."""
        return to_host(observations), self._columns(batched(to_host(info)))

    def step(self, actions: Any) -> Any:
        *outcome, info = to_host(self._env.step(self._to_device(actions)))
        return *outcome, self._columns(batched(info))

    def _to_device(self, arrays: Any) -> Any:
        if isinstance(arrays, dict):
            return {key: self._to_device(part) for key, part in arrays.items()}
        if isinstance(arrays, tuple):
            return tuple(map(self._to_device, arrays))
        return sys.modules["torch"].tensor(arrays, device=self._device)

    def _columns(self, info: dict[str, Any]) -> dict[str, Any]:
        """Repeats a number that stands for the whole batch, once for each copy."""
        for key, value in info.items():
            if isinstance(value, dict) and not str(key).startswith("final_obs"):
                self._columns(value)
            elif isinstance(value, int | float | np.number | np.bool_):
                info[key] = np.full(self._env.num_envs, value)
        return info


class _Batch(VectorEnv[Any, Any, Any]):
    """Makes such an environment a VectorEnv, by default one that resets in the same step."""

    def __init__(self, env: Any) -> None:
        self._env = env
        for name in ("num_envs", "single_observation_space", "single_action_space"):
            try:
                is_gymnasiums = isinstance(env, gymnasium.Env)
                value = env.get_wrapper_attr(name) if is_gymnasiums else getattr(env, name)
            except AttributeError:
                raise InputError(
                    f"{type(env).__name__} sets is_vector_env, but has no {name}. Give it one."
                ) from None
            setattr(self, name, value)
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP, **getattr(env, "metadata", {})}

    def reset(self, **arguments: Any) -> Any:
        return self._env.reset(**arguments)

    def step(self, actions: Any) -> Any:
        return self._env.step(actions)

    def render(self) -> Any:
        return self._env.render()

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self._env, "close"):
            self._env.close()
