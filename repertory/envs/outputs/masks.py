"""Reads action masks, in the forms that Gymnasium and sb3-contrib have taught people to write."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper

from repertory.envs.attributes import layers_of
from repertory.errors import BadValue, Refusal
from repertory.experience.rows import Array
from repertory.spaces.actions import Structure, choices
from repertory.spaces.agent import MASK, Spaces
from repertory.system.tensors import as_array

_METHOD = "action_masks"


class MaskInInfo(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Adds what `action_masks()` returns to each `info` that has no mask of its own."""

    def __init__(self, env: Any, masks: Callable[[], Any]) -> None:
        super().__init__(env)
        self._masks = masks

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, {MASK: self._masks()} | (info or {})

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if not terminated:  # A game that is over may have no moves to list.
            info = {MASK: self._masks()} | (info or {})
        return observation, reward, terminated, truncated, info


def masks_method(env: Any) -> Callable[[], Any] | None:
    """Returns the outermost `action_masks`, unless a wrapper around it changes the actions."""
    while not callable(found := getattr(env, _METHOD, None)):
        if isinstance(env, SyncVectorEnv | AsyncVectorEnv):
            has_it = all(env.call("has_wrapper_attr", _METHOD))
            return partial(env.call, _METHOD) if has_it else None
        is_wrapper = isinstance(env, gymnasium.Wrapper | VectorWrapper)
        if not is_wrapper or env.action_space != env.env.action_space:
            return None
        env = env.env
    return found  # type: ignore[no-any-return]


def mentions_masks(env: Any) -> bool:
    """Returns whether any layer's methods spell out the key, and so may give a mask later."""
    bare = getattr(env, "unwrapped", env)
    first = bare.envs[0] if isinstance(bare, SyncVectorEnv) else env
    return any(_mentions(kind) for layer in layers_of(first) for kind in type(layer).__mro__)


@cache
def _mentions(kind: type) -> bool:
    methods = filter(inspect.isfunction, vars(kind).values())
    return any(repr(MASK) in repr(method.__code__.co_consts) for method in methods)


def checked_mask(mask: Any, spaces: Spaces) -> Array:
    """Returns flat flags, of a mask in one piece, one for each element, or nested like actions."""
    size = spaces.mask_size
    try:
        is_nested = isinstance(mask, Mapping) or (_has_pieces(mask) and not np.isscalar(mask[0]))
        flat = _by_leaf(mask, spaces.structure) if spaces.structure and is_nested else _flat(mask)
    except (LookupError, TypeError, ValueError):
        flat = np.empty(0)
    if flat.size != size or flat.dtype.kind not in "biuf":
        raise BadValue(f"{MASK} must be {size} flags, one for each choice, but is {mask!r:.80}.")
    refuse_additive(flat, MASK)
    return flat.astype(np.bool_)


def refuse_additive(mask: Array, name: str) -> None:
    """Refuses a mask meant for logits, which as flags would allow exactly what it rules out."""
    if mask.dtype.kind in "if" and not (mask >= 0).all():
        raise Refusal(
            f"{name} holds {mask.min():g}, but must be flags that are true for the legal choices. "
            "If it is meant to be added to logits, give `mask == 0` instead."
        )


def mask_of_copy(masks: Any, copy: int) -> Any:
    """Returns one copy's mask from a vector environment's batch, or its dict of batches."""
    if isinstance(masks, Mapping):
        return {key: mask_of_copy(part, copy) for key, part in masks.items()}
    return masks[copy]


def _by_leaf(mask: Any, structure: Structure) -> Array:
    """Flattens a nested mask. A part that is None, or left out, allows all."""
    parts = []
    for leaf in structure.discrete_leaves:
        part = mask
        for key in leaf.path:
            if part is not None:
                part = part.get(key) if isinstance(part, Mapping) else part[key]
        parts.append(np.ones(choices(leaf.space).sum()) if part is None else _flat(part))
    return np.concatenate(parts)


def _flat(mask: Any) -> Array:
    if _has_pieces(mask) and not all(map(np.isscalar, mask)):
        return np.concatenate([as_array(piece).ravel() for piece in mask])
    return as_array(list(mask) if _has_pieces(mask) else mask).ravel()


def _has_pieces(mask: Any) -> bool:
    return isinstance(mask, tuple | list) or getattr(mask, "dtype", None) == "O"
