"""Turns pydantic's findings into messages that name the key, the cause and the cure."""

import difflib
import reprlib
from collections.abc import Iterator, Sequence
from typing import get_args

from pydantic import BaseModel, ValidationError

from repertory.config.foreign_keys import our_key
from repertory.errors import suggestion
from repertory.system.text import shortened

_MAX_PROBLEMS = 8
_RULES = {
    "model_type": "must hold keys of its own",
    "dict_type": "must hold keys of its own",
    "list_type": "must be a list, such as [a, b]",
    "int_from_float": "must be a whole number",
    "int_parsing": "must be a whole number",
    "int_type": "must be a whole number",
    "float_parsing": "must be a number",
    "float_type": "must be a number",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
    "byte_size": "must be a size, such as 256MB",
    "byte_size_unit": "must be a size, such as 256MB",
    "invalid-json-value": "must be made of numbers, text, lists and mappings",
}


def explain(error: ValidationError, model: type[BaseModel], prefix: str) -> list[tuple[str, str]]:
    """Each offending key, and what is wrong with it."""
    problems = []
    # A misspelt key comes first, since it is why the right one is missing.
    findings = sorted(error.errors(), key=lambda finding: finding["type"] == "missing")
    for finding in findings[:_MAX_PROBLEMS]:
        key = shortened(prefix + ".".join(map(str, _as_written(finding["loc"]))), 200)
        if finding["type"] == "extra_forbidden":
            problems.append((key, f"unknown key {key}. {_nearest(key, model, finding['loc'])}"))
        elif finding["type"] == "missing":
            problems.append((key, f"{key} is missing. Add it."))
        else:
            rule = _RULES.get(finding["type"]) or (
                finding["msg"].replace("Input should", "must").removeprefix("Value error, ")
            )
            problems.append((key, f"{key} {rule}, but is {reprlib.repr(finding['input'])}."))
    return problems


def _as_written(location: Sequence[str | int]) -> list[str | int]:
    """Below a keyword argument, pydantic puts the kind of each value after its key."""
    end = location.index("kwargs") + 2 if "kwargs" in location else len(location)
    return [*location[:end], *location[end + 1 :: 2]]


def _nearest(key: str, root: type[BaseModel], location: Sequence[str | int]) -> str:
    section = root
    for part in location[:-1]:
        if isinstance(part, str):
            section = next(_sections(section.model_fields[part].annotation))
    word = str(location[-1])
    if ours := our_key(word, root.model_fields if key == f"algo.{word}" else None):
        return f"Did you mean {ours}? docs/migrating.md translates other libraries' settings."
    if not difflib.get_close_matches(word.lower(), section.model_fields, cutoff=0.8):
        # It may be the right name in the wrong place.
        for known in _keys(root):
            if known.rpartition(".")[2] == word.lower():
                return f"Did you mean {known}?"
    return suggestion(word, section.model_fields, key[: -len(word)])


def _sections(annotation: object) -> Iterator[type[BaseModel]]:
    for candidate in (annotation, *get_args(annotation)):
        if isinstance(candidate, type) and issubclass(candidate, BaseModel):
            yield candidate


def _keys(model: type[BaseModel]) -> Iterator[str]:
    yield from model.model_fields
    for name, field in model.model_fields.items():
        for section in _sections(field.annotation):
            yield from (f"{name}.{key}" for key in _keys(section))
