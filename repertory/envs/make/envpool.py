"""EnvPool's C++ environments, as vector environments that take a seed at `reset`."""

import importlib
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from repertory.config.schema import EnvConfig
from repertory.errors import InputError, suggestion
from repertory.experience.rows import Array
from repertory.spaces.agent import Stack
from repertory.system.user_code import users_code

PREFIX = "envpool:"
"""An id that starts with this chooses the back end by itself."""

_OUR_OPTIONS = {
    "num_envs": "Set collect.streams",
    "batch_size": "Set collect.streams",
    "seed": "Set the run's seed",
    "env_seed": "Set the run's seed",
    "max_episode_steps": "Set env.max_episode_steps",
    "reward_clip": "Set normalize.reward_clip, which leaves the reported returns raw",
    "render_mode": "Use `repertory evaluate --render`",
}
_PICTURE_OPTIONS = ("from_pixels", "render_width", "render_height", "render_camera_id")
"""EnvPool takes these besides the ones that a task lists."""

_BOOKKEEPING = ("env_id", "players", "elapsed_step", "terminated", "reward")
"""Keys of `info` that would make meaningless metrics."""

_NO_LIMIT = 2**31 - 1


def pool_arguments(config: EnvConfig) -> dict[str, Any]:
    """Returns the arguments of `EnvPool` for a config, and refuses what EnvPool cannot do."""
    task = config.id.removeprefix(PREFIX)
    if config.wrappers:
        raise InputError(
            "env.wrappers cannot wrap EnvPool's copies, which are C++. Use its own options in "
            "env.kwargs, or remove env.backend."
        )
    with users_code("env.backend: envpool"):
        envpool = importlib.import_module("envpool")
    if task not in (tasks := envpool.list_all_envs()):
        guess = suggestion(task.removeprefix("ALE/"), tasks)
        raise InputError(
            f"EnvPool has no environment {task}. {guess + ' ' if guess.endswith('?') else ''}"
            "Choose one of envpool.list_all_envs(), or remove env.backend."
        )
    with users_code(f"Loading EnvPool's {task}"):
        defaults = envpool.make_spec(task).config._asdict()
    if defaults["max_num_players"] > 1:
        raise InputError(
            f"EnvPool's {task} has several players, and env.backend: envpool is for one. "
            "Use a PettingZoo game, without env.backend."
        )
    known = {*defaults, *_PICTURE_OPTIONS} - {*_OUR_OPTIONS, "max_num_players"}
    for name in config.kwargs:
        if cure := _OUR_OPTIONS.get(name):
            raise InputError(f"env.kwargs.{name} is Repertory's to give to EnvPool. {cure}.")
        if name not in known:
            cure = suggestion(name, known, "env.kwargs.")
            raise InputError(f"env.kwargs.{name}: EnvPool's {task} has no such option. {cure}")
    limit = {"max_episode_steps": config.max_episode_steps} if config.max_episode_steps else {}
    # Actors are what spreads the work over the cores. EnvPool would start a thread for each.
    return {"task": task, "options": {"num_threads": 1} | config.arguments | limit}


class EnvPool(VectorEnv[Any, Any, Any]):
    """A pool of copies. EnvPool seeds one only when it is made, so each `reset` makes a new one."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(
        self, task: str, options: dict[str, Any], num_envs: int, render_mode: str | None = None
    ) -> None:
        self._envpool = importlib.import_module("envpool")
        self._task = task
        self._options = options | {"num_envs": num_envs, "render_mode": render_mode}
        self._pool: Any = None
        self.num_envs, self.render_mode = num_envs, render_mode
        try:
            spec = self._envpool.make_spec(task, **self._options)
        except (TypeError, ValueError) as error:
            # For a wrong type, the message is a page of C++ signatures that names no option.
            cause = "a value has the wrong type" if isinstance(error, TypeError) else error
            raise InputError(
                f"EnvPool's {task} refuses its options, {options}: {cause}. Correct env.kwargs."
            ) from None
        with _without_box_warnings():
            self.single_observation_space = spec.gymnasium_observation_space
            self.single_action_space = spec.gymnasium_action_space
        self.stack = _atari_stack(spec)
        limit = spec.config.max_episode_steps
        self.time_limit: int | None = limit if limit < _NO_LIMIT else None
        """What the task declares. Some families ignore it, so evaluations do not rely on it."""

    def reset(self, *, seed: int | Sequence[int] | None = None, options: Any = None) -> Any:
        """`seed` is each copy's, or the first's, from which the others count on."""
        self.close_extras()
        self._cut = np.empty(0, np.intp)
        self._pool = self._envpool.make_gymnasium(self._task, seed=seed or 0, **self._options)
        with _without_box_warnings():
            observations, info = self._pool.reset()
        return observations, _reported(info)

    def step(self, actions: Any) -> Any:
        self.send(actions)
        return self.recv()

    def send(self, actions: Any) -> None:
        self._pool.send(actions)

    def recv(self) -> Any:
        observations, reward, terminated, truncated, info = self._pool.recv()
        if len(cut := self._cut):
            _overwrite(observations, cut, self._pool.reset(cut)[0])
            reward[cut] = terminated[cut] = truncated[cut] = info["elapsed_step"][cut] = 0
            self._cut = cut[:0]
        # Some families, such as Highway and Jumanji, take a time limit and ignore it.
        if limit := self._options.get("max_episode_steps"):
            self._cut = np.flatnonzero((info["elapsed_step"] >= limit) & ~(terminated | truncated))
            truncated[self._cut] = True
        return observations, reward, terminated, truncated, _reported(info)

    def abandon(self, copy: int) -> None:
        """Has the copy's next step reset it, as if its episode had ended."""
        self._cut = np.union1d(self._cut, [copy])

    def render(self) -> Any:
        return self._pool.render()

    def close_extras(self, **kwargs: Any) -> None:
        self._pool = None  # Its threads end when it is freed, and not when it is closed.


def _without_box_warnings() -> AbstractContextManager[None]:
    """Gymnasium warns whenever EnvPool gives a float32 Box its bounds as float64."""
    return warnings.catch_warnings(action="ignore", category=UserWarning)


def _overwrite(observations: Any, copies: Array, new: Any) -> None:
    if isinstance(observations, dict):
        for key, part in observations.items():
            _overwrite(part, copies, new[key])
    else:
        observations[copies] = new


def _reported(info: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in info.items() if key not in _BOOKKEEPING}


def _atari_stack(spec: Any) -> Stack | None:
    """Returns Atari's frame stack, unless colour shares its axis or it outlasts a lost life."""
    config = spec.config
    if type(spec).__name__ == "AtariEnvSpec" and config.gray_scale and not config.episodic_life:
        return Stack(config.stack_num, pads_with_zeros=False)
    return None
