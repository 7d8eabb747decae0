"""The page of config keys, apart from each algorithm's own."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from repertory import algorithms
from repertory.config.schema import Config, Reference
from tools.reference import fields, plans
from tools.reference.page import Page, code

_INTRODUCTION = """\
A key is set in a config file, with `--set KEY=VALUE`, or with `overrides` in Python.
A default marked † depends on the algorithm or the task:
[Algorithm keys and defaults](algorithms.md) has those values, and the other keys under `algo`.
`repertory check --explain` prints the values that your own run gets, and where each comes from."""
_CALLABLES = """\
A key of the type *callable* names a class or a function, as `file.py:Name` or
`package.module:Name`. To pass it arguments, write a mapping with these keys."""
_HEADER = ("Key", "Type", "Default", "Meaning")


def page() -> Page:
    page = Page("Config keys", _INTRODUCTION)
    sections = {name: field for name, field in Config.model_fields.items() if _is_section(field)}
    loose = [name for name in Config.model_fields if name not in sections]
    page.add("## Top level")
    page.add_table(_HEADER, _rows(page, Config, "", loose))
    for name, field in sections.items():
        page.add(f"## `{name}`", page.described(name, fields.meaning(Config, name)))
        page.add_table(_HEADER, _rows(page, field.annotation, f"{name}."))
    page.add("## Callables", _CALLABLES)
    page.add_table(_HEADER, _rows(page, Reference, ""))
    return page


def general_default(key: str) -> Any:
    """The default that stands in the schema."""
    model = Config
    *sections, name = key.split(".")
    for section in sections:
        model = model.model_fields[section].annotation
    return fields.default_of(model.model_fields[name])


def _is_section(field: FieldInfo) -> bool:
    return _is_model(field.annotation)


def _is_model(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


def _rows(
    page: Page, model: type[BaseModel], prefix: str, names: list[str] | None = None
) -> Iterator[tuple[str, ...]]:
    for name in names or model.model_fields:
        field, key = model.model_fields[name], prefix + name
        meaning = page.described(key, fields.meaning(model, name))
        yield code(key), fields.type_of(field), _default(key, field), meaning
        for inner in get_args(field.annotation):
            if _is_model(inner) and inner is not Reference:
                is_list = field.annotation == list[inner]
                yield from _rows(page, inner, f"{key}[]." if is_list else f"{key}.")


def _default(key: str, field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = fields.default_of(field)
    runs = (run for name in algorithms.NAMES for run in plans.resolved(name).values())
    varies = any(run.get(key, default) != default for run in runs)
    return fields.value(default) + (" †" if varies else "")
