"""The places in a config that name the user's code."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

Group = Literal["networks", "environment"]
"""The weights depend on the first, and mean nothing with other code."""

KEYS: dict[Group, tuple[tuple[str, str], ...]] = {
    "networks": (("algo", "name"), ("network", "module"), ("algo", "critic_module")),
    "environment": (("env", "id"), ("env", "wrappers"), ("symmetry", "function")),
}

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
        for section, key in KEYS[group]:
            if isinstance(keys, dict) and isinstance(keys.get(section), dict):
                yield from _places_at(keys[section], key)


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
