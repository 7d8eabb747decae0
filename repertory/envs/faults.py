"""Tells an environment that fails now and then from one that cannot be trained on."""

import math
import time
from typing import Any

import numpy as np

from repertory.envs.factory import EnvFactory
from repertory.errors import RepertoryError, RunError, users_traceback
from repertory.spaces import Leaf

_MAX_IN_A_ROW = 10
_FORGIVEN_AFTER_STEPS = 1_000
_REMAKE_SECONDS = 0.2


class BadValue(Exception):
    """An environment returned something that must not be stored."""


class Faults:
    """Notes the faults of a group of copies, and gives up on one that gets nowhere between them."""

    def __init__(self, factory: EnvFactory, first_index: int) -> None:
        self._factory = factory
        self._first_index = first_index
        self._lines: list[str] = []
        self.streaks: dict[int, int] = {}
        """Faults since a copy last finished an episode. Whoever steps the copy clears its entry."""

    def note(self, copy: int, step: int, error: Exception) -> None:
        """`step` counts from the start of the episode, and is 0 before the first."""
        streak = 1 + (self.streaks.get(copy, 0) if step < _FORGIVEN_AFTER_STEPS else 0)
        self.streaks[copy] = streak
        moment = f"at step {step} of an episode" if step else "before its first step"
        place = f"{self._factory.config.id} failed {moment} (copy {self._first_index + copy})"
        ours = isinstance(error, BadValue | RepertoryError)
        if streak >= _MAX_IN_A_ROW:
            detail = str(error) if ours else users_traceback(error)
            raise RunError(f"{place}, {streak} times in a row:\n{detail}") from None
        cause = str(error).rpartition("\n")[2] if ours else f"{type(error).__name__}: {error}"
        self._lines.append(f"{place}: {' '.join(cause.split())[:300]}")

    def make(self, copy: int, count: int) -> Any:
        """Making a copy can fail now and then too, as when its port is still taken."""
        while True:
            try:
                return self._factory.make(self._first_index + copy, count)
            except RunError as error:
                self.note(copy, 0, error)
                time.sleep(_REMAKE_SECONDS)

    def drain(self) -> list[str]:
        lines, self._lines = self._lines, []
        return lines


def check_observation(leaves: tuple[Leaf, ...], observation: Any, batch: tuple[int, ...]) -> None:
    """Catches what copying into an array would hide, by broadcasting or by cutting off decimals."""
    for leaf in leaves:
        try:
            value = np.asarray(leaf.pick(observation))
        except (KeyError, IndexError, TypeError):
            raise BadValue(f"{leaf.name} is in observation_space, but is missing.") from None
        field = leaf.field
        if value.dtype.kind not in "biuf":
            raise BadValue(f"{leaf.name} must be numbers, but is {value!r:.80}.")
        if value.shape != (*batch, *field.shape):
            raise BadValue(
                f"{leaf.name} has shape {value.shape[len(batch) :]}, but observation_space says "
                f"{field.shape}."
            )
        if value.dtype.kind == "f" and "float" not in field.dtype and (value % 1 != 0).any():
            raise BadValue(f"{leaf.name} has fractions, but observation_space says {field.dtype}.")


def non_finite(columns: dict[str, Any]) -> dict[int, BadValue]:
    """The copies that have a NaN or an infinity in one of these arrays, each with what it is."""
    found = {}
    for name, values in columns.items():
        # This runs after every step, and one product is the quickest way to see that all is well.
        if not math.isfinite(np.vdot(values, values)):
            for copy, *index in np.argwhere(~np.isfinite(values)).tolist()[::-1]:
                element = f"{name}{index}" if index else name
                found[copy] = BadValue(f"{element} is {values[(copy, *index)]}.")
    return found
