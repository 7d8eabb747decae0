"""Checks an action that users' code gives: a controller's, or one that was taken in our place."""

from typing import Any

import numpy as np
from gymnasium import spaces as gym

from repertory.experience.rows import Array
from repertory.spaces.actions import choices, first_choices
from repertory.spaces.agent import Spaces
from repertory.spaces.leaves import Leaf

_ROUNDING = 1e-6
"""How far past a bound an action may be, as a share of the bound."""


class BadAction(Exception):
    """Its text is the cure, or what is wrong, without a full stop."""


def checked_action(spaces: Spaces, action: Any, is_strict: bool = False) -> dict[str, Array]:
    """One action by leaf. Only if it `is_strict` must it be within a Box's bounds."""
    return {leaf.name: _checked(spaces, leaf, action, is_strict) for leaf in spaces.action_leaves}


def _checked(spaces: Spaces, leaf: Leaf, action: Any, is_strict: bool) -> Array:
    space, shape = leaf.space, leaf.field.shape
    try:
        value = np.asarray(leaf.pick(action))
    except (LookupError, TypeError, ValueError):
        value = np.asarray(None)
    if value.dtype.kind not in "biuf":
        raise BadAction(f"Return an action of {spaces.env_action}")
    if value.shape != shape:
        if not value.size == np.prod(shape) == 1:
            raise BadAction(f"Its {leaf.name} must have the shape {shape}, not {value.shape}")
        value = value.reshape(shape)
    if not np.isfinite(value).all():
        raise BadAction("Return finite numbers")
    if not isinstance(space, gym.Box):
        chosen = value.astype(np.float64) - first_choices(space)
        if ((chosen % 1 != 0) | (chosen < 0) | (chosen >= choices(space))).any():
            raise BadAction(f"That is outside the action space, {space}")
    elif is_strict:
        nearest = value.clip(space.low, space.high)
        if not np.allclose(value, nearest, rtol=_ROUNDING, atol=0):
            raise BadAction(f"That is outside the action space, {space}. Clip it")
    return value
