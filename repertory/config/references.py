"""The places in a config that name the user's code."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from repertory.config.schema import CODE_KEYS
from repertory.config.schema import Group as Group

KEYS = CODE_KEYS
REFERENCES = (*CODE_KEYS["environment"], *CODE_KEYS["networks"])

_OURS = ("repertory.demos.", "envpool:")


class Place(NamedTuple):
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


def places(values: dict[str, Any], group: Group) -> Iterator[Place]:
    """Also in scenarios. Registered ids and Repertory's own code are left out."""
    for keys in [values, *scenarios_in(values).values()]:
        for key in KEYS[group]:
            yield from _places_at(*holder_of(keys, key))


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
    section = values.get("evaluation")
    found = section.get("scenarios") if isinstance(section, dict) else None
    return found if isinstance(found, dict) else {}


def _places_at(holder: Any, key: str | int) -> Iterator[Place]:
    value = holder.get(key) if isinstance(holder, dict) else holder[key]
    if isinstance(value, list):
        for index in range(len(value)):
            yield from _places_at(value, index)
    elif isinstance(value, dict):
        yield from _places_at(value, "id")
    elif isinstance(value, str) and ":" in value:
        place = Place(holder, key)
        if place.module.endswith(".py") or not value.startswith(_OURS):
            yield place
