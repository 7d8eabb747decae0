"""Assigns attributes of an environment, through whatever wraps it."""

import inspect
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from repertory.config.literals import decoded
from repertory.errors import InputError, Refusal, suggestion

_INNER = ("env", "aec_env", "_env")
_MAX_LAYERS = 100
_ABSENT = object()
_ASSIGN = "_repertory_assign"


class MissingAttribute(Refusal):
    """The environment lacks an attribute, and no new copy would have it either."""


def read_attributes(text: str) -> dict[str, Any]:
    """Decodes the attributes anew at each call, since an environment may change them in place."""
    try:
        return {name: decoded(value) for name, value in json.loads(text or "{}").items()}
    except (AttributeError, RecursionError, ValueError):
        raise InputError('Attributes must be a JSON object, such as {"level": 2}.') from None


def assign(env: Any, text: str) -> None:
    """Sets each attribute on the outermost layer that has it, or calls it if it is a method.

    Nothing is assigned if one is refused.
    """
    layers, values = list(layers_of(env)), read_attributes(text)
    setters = {name: _setter(_holder(layers, name), name) for name in values}
    for name, value in values.items():
        setters[name](value)


def assign_to_vector(env: Any, text: str) -> None:
    """Assigns to a SyncVectorEnv's copies at their next resets, and to others at once."""
    bare = env.unwrapped
    if isinstance(bare, SyncVectorEnv):
        bare.envs[:] = [
            each if isinstance(each, _AtReset) else _AtReset(each) for each in bare.envs
        ]
        for each in bare.envs:
            each.due = text  # type: ignore[attr-defined]
    elif isinstance(bare, AsyncVectorEnv):
        bare.set_attr(_ASSIGN, [_assign_in_worker] * bare.num_envs)
        for refusal in filter(None, bare.call(_ASSIGN, text)):
            raise refusal
    else:
        assign(env, text)


def _assign_in_worker(text: str) -> InputError | None:
    """Assigns in an AsyncVectorEnv's worker. A refusal is returned, since raising would kill it.

    The environment is taken from the caller's frame, because Gymnasium offers no other way to it.
    `call` passes a function no environment, `set_attr` would overwrite a method, and `get_attr`
    could tell a method only by calling it or by pickling the whole environment.
    """
    try:
        assign(sys._getframe(1).f_locals["env"], text)
    except InputError as refusal:
        return refusal
    return None


class _AtReset(gymnasium.Wrapper[Any, Any, Any, Any]):
    due = ""

    def reset(self, **arguments: Any) -> Any:
        if self.due:
            assign(self.env, self.due)
            self.due = ""
        return self.env.reset(**arguments)


def layers_of(env: Any) -> Iterator[Any]:
    for _ in range(_MAX_LAYERS):
        yield env
        own = getattr(env, "__dict__", {})
        if (env := next((own[name] for name in _INNER if name in own), None)) is None:
            return


def _holder(layers: list[Any], name: str) -> Any:
    for layer in layers:  # Not by `hasattr`, which many wrappers pass on.
        if inspect.getattr_static(layer, name, _ABSENT) is not _ABSENT:
            return layer
    public = [key for key in getattr(layers[-1], "__dict__", {}) if not key.startswith("_")]
    guess = suggestion(name, public)
    cure = guess if guess.endswith("?") else "Give it one in `__init__`, and use it in `reset`."
    raise MissingAttribute(f"The environment has no attribute {name}. {cure}")


def _setter(holder: Any, name: str) -> Callable[[Any], object]:
    declared = inspect.getattr_static(holder, name)
    if isinstance(declared, property) and declared.fset is None:
        raise Refusal(f"{name} is a read-only property of the environment, so give it a setter.")
    if not inspect.isroutine(declared) or isinstance(declared, cached_property):
        return partial(setattr, holder, name)
    method: Callable[[Any], object] = getattr(holder, name)
    try:
        with suppress(ValueError):  # Compiled methods may have no signature.
            inspect.signature(method).bind(None)
    except TypeError:
        raise Refusal(f"{name} is a method of the environment, so let it take one value.") from None
    return method
