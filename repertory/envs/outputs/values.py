"""Checks the values that an environment returns."""

from typing import Any

import numpy as np

from repertory.errors import BadValue
from repertory.experience.rows import FLOAT32_MAX
from repertory.spaces.leaves import Leaf
from repertory.system.tensors import as_array

NUMBERS = (float, int, np.number)

_LARGEST_SQUARE = float(FLOAT32_MAX) ** 2


def check_observation(leaves: tuple[Leaf, ...], observation: Any, batch: tuple[int, ...]) -> None:
    """Catches what copying into an array would hide, by broadcasting or by cutting off decimals."""
    for leaf in leaves:
        try:
            value = leaf.pick(observation, bool(batch))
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


def scalar_reward(reward: Any) -> Any:
    if isinstance(reward, NUMBERS):
        return reward
    value = as_array(reward)
    if value.size != 1 or value.dtype.kind not in "biuf":
        raise BadValue(f"reward must be one number, but is {reward!r:.80}.")
    return value.item()


def float_columns(columns: dict[str, Any]) -> dict[str, Any]:
    return {name: array for name, array in columns.items() if array.dtype.kind == "f"}


def non_finite(columns: dict[str, Any]) -> dict[int, BadValue]:
    """Returns an error for each copy that has a NaN or an infinity in one of these arrays.

    A float64 that the networks' float32 would make infinite counts too.
    """
    found = {}
    for name, values in columns.items():
        # This runs after every step, and one product is the quickest way to see that all is well.
        if not float(np.vdot(values, values)) <= _LARGEST_SQUARE:
            for copy, *index in np.argwhere(~(np.abs(values) <= FLOAT32_MAX)).tolist()[::-1]:
                element = f"{name}{index}" if index else name
                value = values[(copy, *index)]
                cause = ", which is too large for float32" if np.isfinite(value) else ""
                found[copy] = BadValue(f"{element} is {value}{cause}.")
    return found
