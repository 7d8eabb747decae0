"""`env.strict`: refuses an observation that a row would not hold as it was given."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any, NoReturn, cast

import numpy as np
from gymnasium.spaces import Box, Discrete

from repertory.config.schema import EnvConfig
from repertory.envs.outputs.masks import refuse_additive
from repertory.errors import BadValue, Refusal
from repertory.experience.rows import Array
from repertory.spaces.actions import choices, first_choices
from repertory.spaces.agent import Spaces
from repertory.spaces.leaves import Items, Leaf, text_leaves


def guard_for(spaces: Spaces, config: EnvConfig, agent: str = "") -> "Guard | None":
    """Returns a guard, or None if there is nothing to check, as in an observation of floats."""
    if not config.strict:
        return None
    texts = [text for text in _texts_of(spaces) if text.name not in config.ignored]
    guard = Guard(spaces, texts, agent)
    return guard if guard.has_work else None


class Guard:
    def __init__(self, spaces: Spaces, texts: Sequence["_TextLeaf"] = (), agent: str = "") -> None:
        self._agent = f"{agent}: " if agent else ""
        self._integers = [_IntegerLeaf(leaf) for leaf in spaces.leaves if _is_integer(leaf)]
        self._masks = [leaf for leaf in spaces.leaves if leaf.name in spaces.mask_fields]
        self._lists = []
        for leaf in spaces.leaves:
            if isinstance(leaf.space, Items):
                parts = filter(_is_integer, leaf.space.leaves)
                if integers := [_IntegerLeaf(part, leaf.name) for part in parts]:
                    self._lists.append((leaf, integers))
        self._texts = texts
        self.has_work = bool(self._integers or self._masks or self._lists or self._texts)

    def see(self, observation: Any, is_batch: bool = False) -> None:
        """Checks an observation whose shapes are right, or a vector environment's batch of them."""
        try:
            for integer in self._integers:
                integer.check(integer.leaf.pick(observation, is_batch))
            for leaf in self._masks:
                refuse_additive(leaf.pick(observation, is_batch), leaf.name)
            for leaf, integers in self._lists:
                _check_items(leaf, integers, leaf.pick(observation, is_batch))
            for text in self._texts:
                with suppress(LookupError):  # What is left out need not be there.
                    text.check(observation, is_batch)
        except Refusal as error:
            raise Refusal(f"{self._agent}{error}") from None


class _TextLeaf:
    """A leaf of text, or the text `within` each item of a leaf that is a list."""

    def __init__(self, leaf: Leaf, within: Leaf | None = None) -> None:
        self.name = (within or leaf).name
        self._leaf, self._within = leaf, within
        self._first: str | None = None

    def check(self, observation: Any, is_batch: bool) -> None:
        value = _part(observation, self._leaf)
        for own in value if is_batch else [value]:
            for text in map(str, self._texts_in(own)):
                if self._first is None:
                    self._first = text
                elif text != self._first:
                    raise Refusal(
                        f"{self.name} has changed from {self._first!r:.60} to {text!r:.60}, and "
                        "the policy is shown no text. Encode it as numbers with a wrapper or, if "
                        f"the policy can do without it, set env.ignored to [{self.name}]."
                    )

    def _texts_in(self, value: Any) -> Any:
        if self._within is None:
            return [value]
        if cast(Items, self._leaf.space).is_stacked:
            return _part(value, self._within)
        return [_part(item, self._within) for item in value]


class _IntegerLeaf:
    """A leaf of whole numbers. A Box's bounds are not used, so only its dtype limits it."""

    def __init__(self, leaf: Leaf, within: str = "") -> None:
        self.leaf, space = leaf, leaf.space
        self._name = f"{within}/{leaf.name}" if within else leaf.name
        self._dtype = np.dtype(leaf.field.dtype)
        self._range = range(0)
        if type(space) is Discrete:
            self._range = range(space.start, space.start + space.n)
        self._low = None if isinstance(space, Box) else first_choices(space)
        self._high = None if self._low is None else self._low + (choices(space) - 1)

    def check(self, value: Array) -> None:
        if not value.ndim and value.dtype.kind == "i" and value.item() in self._range:
            return  # The usual category, at a tenth of the cost.
        if value.dtype != self._dtype:
            if value.dtype.kind == "f" and not np.isfinite(value).all():
                raise BadValue(f"{self._name} is {value[~np.isfinite(value)].flat[0]}.")
            with np.errstate(invalid="ignore"):
                is_changed = value.astype(self._dtype) != value
            if is_changed.any():
                self._refuse(value[is_changed], f"its dtype, {self._dtype}, cannot hold")
        if self._low is not None:
            is_outside = (value < self._low) | (value > self._high)
            if is_outside.any():
                self._refuse(value[is_outside], f"is outside its space, {self.leaf.space}")

    def _refuse(self, values: Array, problem: str) -> NoReturn:
        raise Refusal(
            f"{self._name} is {values.flat[0]:.10g}, which {problem}. Correct observation_space."
        )


def _texts_of(spaces: Spaces) -> Iterator[_TextLeaf]:
    yield from map(_TextLeaf, text_leaves(spaces.observation, "observation"))
    for leaf in spaces.leaves:
        if isinstance(leaf.space, Items):
            for within in text_leaves(leaf.space.item, f"{leaf.name}/item"):
                yield _TextLeaf(leaf, within)


def _part(value: Any, leaf: Leaf) -> Any:
    return reduce(getitem, leaf.path, value)


def _is_integer(leaf: Leaf) -> bool:
    return "float" not in leaf.field.dtype


def _check_items(leaf: Leaf, integers: list[_IntegerLeaf], packed: Array) -> None:
    assert isinstance(leaf.space, Items)
    values = {own.name: v for own, v in leaf.space.unpack(packed.reshape(-1, packed.shape[-1]))}
    for integer in integers:
        integer.check(values[integer.leaf.name])
