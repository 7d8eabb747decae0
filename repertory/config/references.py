"""The places in a config that name the user's code and files."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from repertory.config.schema import CODE_KEYS, FILE_KEYS, MINARI, RANDOM, Group
from repertory.system.urls import url_in

REFERENCES = (*CODE_KEYS["environment"], *CODE_KEYS["networks"])

_OURS = ("repertory.demos.", "envpool:")


class CodePlace(NamedTuple):
    """`holder[key]` is a reference such as `file.py:Name`."""

    holder: Any
    key: str | int

    @property
    def module(self) -> str:
        return str(self.holder[self.key]).rpartition(":")[0]

    @property
    def name(self) -> str:
        return str(self.holder[self.key]).rpartition(":")[2]

    def lead_to(self, module: object) -> None:
        self.holder[self.key] = f"{module}:{self.name}"


def places(values: dict[str, Any], group: Group) -> Iterator[CodePlace]:
    """A group's references, also in scenarios, without registered ids and Repertory's own code."""
    for keys in [values, *scenarios_in(values).values()]:
        for key in CODE_KEYS[group]:
            yield from _places_at(*holder_of(keys, key))


def local_files(values: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Each dotted key that names a local checkpoint or log, its mapping, and its name in that."""
    found = [(key, *holder_of(values, key)) for key in (*FILE_KEYS, "agents.opponent")]
    if isinstance(frozen := value_at(values, "agents.frozen"), dict):
        found += [(f"agents.frozen.{name}", frozen, name) for name in frozen]
    for key, holder, name in found:
        source = holder.get(name)
        is_path = isinstance(source, str) and not source.startswith(MINARI) and not url_in(source)
        if is_path and source != RANDOM:
            yield key, holder, name


def with_references(value: Any, change: Callable[[str, str], str]) -> Any:
    """A key's value, in which `change` has made each reference anew from its module and name."""
    if isinstance(value, list):
        return [with_references(item, change) for item in value]
    if isinstance(value, dict) and "id" in value:
        return {**value, "id": with_references(value["id"], change)}
    if isinstance(value, str) and ":" in value:
        module, _, name = value.rpartition(":")
        return change(module, name)
    return value


def holder_of(values: Any, key: str) -> tuple[dict[str, Any], str]:
    """The mapping that would hold a dotted key, or an empty one, and the key's name in it."""
    *sections, name = key.split(".")
    for section in sections:
        values = values.get(section) if isinstance(values, dict) else None
    return values if isinstance(values, dict) else {}, name


def value_at(values: Any, key: str) -> Any:
    """The value of a dotted key, or None."""
    holder, name = holder_of(values, key)
    return holder.get(name)


def scenarios_in(values: dict[str, Any]) -> dict[str, Any]:
    found = value_at(values, "evaluation.scenarios")
    return found if isinstance(found, dict) else {}


def _places_at(holder: Any, key: str | int) -> Iterator[CodePlace]:
    value = holder.get(key) if isinstance(holder, dict) else holder[key]
    if isinstance(value, list):
        for index in range(len(value)):
            yield from _places_at(value, index)
    elif isinstance(value, dict):
        yield from _places_at(value, "id")
    elif isinstance(value, str) and ":" in value:
        place = CodePlace(holder, key)
        if place.module.endswith(".py") or not value.startswith(_OURS):
            yield place
