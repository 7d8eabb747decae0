"""The type, the value and the meaning of a config key, in the words of a config file."""

import json
import re
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ByteSize, JsonValue
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from repertory.config.schema import Reference
from tools.reference import source
from tools.reference.page import code

_NAMES = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    NoneType: "`null`",
    ByteSize: "bytes",
    Reference: "[callable](keys.md#callables)",
}
_SIGNS = {"gt": ">", "ge": "≥", "le": "≤", "lt": "<"}
_LARGEST_SHOWN = 10**7
"""A greater bound only guards against overflow, and tells a reader nothing."""


def meaning(model: type[BaseModel], name: str) -> str | None:
    return source.member_docstring(source.find(f"{model.__module__}.{model.__name__}"), name)


def type_of(field: FieldInfo) -> str:
    return _described(field.annotation, field.metadata)


def default_of(field: FieldInfo) -> Any:
    default = field.get_default(call_default_factory=True)
    return default if isinstance(default, ByteSize) else to_jsonable_python(default)


def value(plain: Any) -> str:
    """As YAML, in which words need no quotes."""
    if isinstance(plain, ByteSize):
        return code(plain.human_readable().replace(".0", ""))
    if type(plain) is int and plain >= 10_000:
        return code(f"{plain:_}")
    return code(re.sub(r'"([a-z][a-z0-9_-]*)"', r"\1", json.dumps(plain)))


def _described(annotation: Any, constraints: list[Any]) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is JsonValue or annotation is Any:
        return "anything"
    if origin is Annotated:
        return _described(arguments[0], [*arguments[1:], *constraints])
    if origin in (Union, UnionType):
        return _either([_described(choice, constraints) for choice in _choices(arguments)])
    if origin is Literal:
        return _either([value(argument) for argument in arguments])
    if origin in (list, tuple):
        return f"list of {_plural(_described(arguments[0], []))}"
    if origin is dict:
        return f"mapping to {_plural(_described(arguments[1], []))}"
    if annotation in (int, float):
        return f"{_NAMES[annotation]} {_range(constraints)}".strip()
    if annotation not in _NAMES and issubclass(annotation, BaseModel):
        return "mapping"
    return _NAMES[annotation]


def _choices(alternatives: tuple[Any, ...]) -> Iterator[Any]:
    """Each word of a Literal is a choice of its own, so that a union reads as one list."""
    for alternative in alternatives:
        inner = get_args(alternative)[0] if get_origin(alternative) is Annotated else alternative
        if get_origin(inner) is Literal:
            yield from (Literal[word] for word in get_args(inner))
        else:
            yield alternative


def _plural(described: str) -> str:
    return re.sub(r"^\[?(integer|number|string|list|mapping|callable)", r"\g<0>s", described)


def _either(choices: list[str]) -> str:
    *others, last = choices
    return f"{', '.join(others)} or {last}" if others else last


def _range(constraints: list[Any]) -> str:
    bounds = {}
    for constraint in _unpacked(constraints):
        for kind in _SIGNS:
            bound = getattr(constraint, kind, None)
            if bound is not None and bound < _LARGEST_SHOWN:
                bounds[kind] = bound
    if bounds.keys() == {"ge", "le"}:
        return f"from {bounds['ge']:,} to {bounds['le']:,}"
    return " and ".join(
        f"{sign} {bounds[kind]:,}" for kind, sign in _SIGNS.items() if kind in bounds
    )


def _unpacked(constraints: list[Any]) -> Iterator[Any]:
    for constraint in constraints:
        yield from constraint.metadata if isinstance(constraint, FieldInfo) else [constraint]
