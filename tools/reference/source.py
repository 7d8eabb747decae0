"""Reads docstrings from the source, since Python does not keep those of attributes."""

from functools import cache
from pathlib import Path

import griffe

ROOT = Path(__file__).parents[2]


@cache
def package() -> griffe.Module:
    return griffe.load("repertory", search_paths=[ROOT], allow_inspection=False)


def find(path: str) -> griffe.Object:
    """The definition of a dotted name, wherever it was imported from."""
    found = package().modules_collection[path]
    return found.final_target if found.is_alias else found


def docstring(definition: griffe.Object) -> str | None:
    return definition.docstring.value if definition.docstring else None


def member_docstring(owner: griffe.Class, name: str) -> str | None:
    """A member that overrides another, and has no docstring, inherits that one's."""
    for ancestor in (owner, *owner.mro()):
        if name in ancestor.members and ancestor.members[name].docstring:
            return docstring(ancestor.members[name])
    return None
