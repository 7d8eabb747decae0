"""Reaches every tensor in nested dataclasses, dicts and lists."""

from collections.abc import Callable
from dataclasses import is_dataclass, replace
from typing import Any, TypeVar

from torch import Tensor

T = TypeVar("T")


def mapped(value: T, change: Callable[[Tensor], Tensor]) -> T:
    """A copy with every tensor changed, through dataclasses, dicts and lists."""
    result: Any = value
    if isinstance(value, Tensor):
        result = change(value)
    elif isinstance(value, dict):
        result = {key: mapped(item, change) for key, item in value.items()}
    elif isinstance(value, list):
        result = [mapped(item, change) for item in value]
    elif is_dataclass(result):
        result = replace(result, **mapped(vars(result), change))  # type: ignore[type-var]
    return result  # type: ignore[no-any-return]


def tensors_in(value: object) -> list[Tensor]:
    found: list[Tensor] = []

    def note(tensor: Tensor) -> Tensor:
        found.append(tensor)
        return tensor

    mapped(value, note)
    return found
