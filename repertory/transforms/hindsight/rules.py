"""Takes the rules for goals from an environment with Gymnasium-Robotics' interface."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from repertory.config.schema import EnvConfig
from repertory.envs.attributes import layers_of
from repertory.envs.make.factory import EnvFactory
from repertory.errors import InputError
from repertory.experience.rows import Array
from repertory.system.user_code import users_code
from repertory.transforms.hindsight.relabelling import GoalRules, Judge

_COMPARED_ROWS = 16


def goal_rules(config: EnvConfig, index: int) -> GoalRules:
    """The copy is closed at once, in case it holds a port. These two methods need no simulator."""
    env = EnvFactory(config).make(index, 1)
    layers = list(layers_of(getattr(env.unwrapped, "envs", [env])[0]))
    with contextlib.suppress(Exception):
        env.close()

    def method(name: str) -> Any:
        return next((getattr(x, name) for x in layers if hasattr(type(x), name)), None)

    if (reward := method("compute_reward")) is None:
        raise InputError(
            f"replay.hindsight needs compute_reward(achieved_goal, desired_goal, info), which "
            f"{config.id} lacks. Add it."
        )
    terminated = method("compute_terminated")
    return GoalRules(_Batched(reward), terminated and _row_by_row(terminated))


def _row_by_row(function: Callable[..., Any]) -> Judge:
    def judge(achieved: Array, desired: Array) -> Array:
        with users_code(f"Calling {function.__name__} with an empty `info`"):
            values = [function(*pair, {}) for pair in zip(achieved, desired, strict=True)]
            return np.array(values, np.float32).reshape(len(values))

    return judge


class _Batched:
    """One call for a batch, for as long as its first rows agree with single calls."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._singly = function, _row_by_row(function)
        self._takes_batches = True

    def __call__(self, achieved: Array, desired: Array) -> Array:
        if self._takes_batches:
            first = self._singly(achieved[:_COMPARED_ROWS], desired[:_COMPARED_ROWS])
            with contextlib.suppress(Exception):
                values = np.asarray(self._function(achieved, desired, [{}] * len(achieved)))
                if values.shape == achieved.shape[:1] and np.allclose(values[: len(first)], first):
                    return values
            self._takes_batches = False
        return self._singly(achieved, desired)
