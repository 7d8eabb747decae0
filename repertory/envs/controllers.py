"""Calls the user's controller, and checks the actions that it gives."""

import inspect
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from typing import Any, NoReturn

import numpy as np
from gymnasium import spaces as gym

from repertory.config.schema import Reference
from repertory.errors import InputError, RunError
from repertory.experience.rows import Array
from repertory.spaces.agent import MASK, Observations, Spaces
from repertory.spaces.given_actions import BadAction, checked_action
from repertory.spaces.leaves import Items, Leaf, nested
from repertory.system.text import short_name, shortened
from repertory.system.user_code import (
    check_arguments,
    find_callable,
    parameters_of,
    shown_traceback,
)

_AGENT = "agent"


class Controller:
    """A function of an observation, or a class whose instances are such functions."""

    def __init__(self, source: Reference | Callable[..., Any], is_strict: bool = False) -> None:
        """If it `is_strict`, an action beyond a Box's bounds is refused. Otherwise it is clipped.

        A policy may lead a plant to states that the controller alone never reaches, and one
        saturated action there must not end a run.
        """
        self.is_strict = is_strict
        self._arguments: dict[str, Any] = {}
        if isinstance(source, Reference):
            self.name, self._code = short_name(source.id), find_callable(source.id)
            self._arguments = source.arguments
        else:
            self.name, self._code = getattr(source, "__name__", type(source).__name__), source
        self._is_class = inspect.isclass(self._code)
        parameters = parameters_of(self._code)
        if not (parameters or self._is_class):
            raise InputError(f"The controller {self.name} must take an observation. Add that.")
        self._takes_agent = _AGENT in parameters and _AGENT not in self._arguments
        ours = dict.fromkeys(parameters.keys() & {_AGENT, MASK})
        given = 0 if self._is_class else 1
        check_arguments(self._code, ours | self._arguments, "controller.kwargs", given)

    def instance(self, spaces: Spaces, agent: str = "") -> "Instance":
        """One for an agent with these spaces, in one copy of the environment."""
        arguments = deepcopy(self._arguments) | ({_AGENT: agent} if self._takes_agent else {})
        if self._is_class:
            own, arguments = self.call(self._code, **arguments), {}
        else:  # An object that the user has made already may have a state too.
            own = self._code if inspect.isroutine(self._code) else self.call(deepcopy, self._code)
        if not callable(own):
            self.refuse(
                "makes objects that cannot be called. Give it `__call__(self, observation)`"
            )
        return Instance(self, own, arguments, spaces)

    def call(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
        try:
            return function(*arguments, **named)
        except (Exception, SystemExit) as error:
            self.refuse(f"failed:\n{shown_traceback(error)}", end="")

    def refuse(self, problem: str, end: str = ".") -> NoReturn:
        error = InputError if self.is_strict else RunError
        raise error(f"The controller {self.name} {problem}{end}") from None


class Instance:
    def __init__(
        self,
        controller: Controller,
        own: Callable[..., Any],
        arguments: Mapping[str, Any],
        spaces: Spaces,
    ) -> None:
        self._controller, self._spaces = controller, spaces
        self._act = partial(own, **arguments)
        self._reset = getattr(own, "reset", None)
        self._takes_mask = MASK in parameters_of(own)

    def reset(self) -> None:
        if self._reset:
            self._controller.call(self._reset)

    def act(self, observations: Observations, row: int) -> dict[str, Array]:
        """The action for one row of the observations, by leaf."""
        spaces = self._spaces
        values = (_as_given(leaf, observations[leaf.name][row]) for leaf in spaces.leaves)
        observation, named = nested(spaces.observation, values), {}
        if self._takes_mask:
            named[MASK] = observations[MASK][row].copy() if MASK in observations else None
        action = self._controller.call(self._act, observation, **named)
        try:
            return checked_action(spaces, action, self._controller.is_strict)
        except BadAction as problem:
            shown = [shortened(" ".join(repr(x).split()), 300) for x in (action, observation)]
            self._controller.refuse(f"gave {shown[0]} for the observation {shown[1]}. {problem}")


def _as_given(leaf: Leaf, value: Array) -> Any:
    """A copy of a part of an observation, since a controller may keep it or change it."""
    if not isinstance(space := leaf.space, Items):
        return np.array(value) if isinstance(space, gym.Box) else value.copy()
    columns = [values.astype(own.field.dtype) for own, values in space.unpack(value)]
    if space.is_stacked:
        return nested(space.item, iter(columns))
    return tuple(nested(space.item, iter(item)) for item in zip(*columns, strict=True))
