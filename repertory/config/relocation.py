"""Finds a run's code and data again, after the folder that holds them both was moved or copied."""

# ruff: noqa: PTH110 (Path.exists raises on a name that is too long.)

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from repertory.config.references import REFERENCES, value_at, with_references
from repertory.config.schema import FILE_KEYS

URL_FILE = ".url"
"""Marks the temporary copy of a run that is kept at a URL. Its code is sought where the user is."""


def relocations(config: dict[str, Any], near: Path) -> dict[str, Any]:
    """New values for the dotted keys whose code is gone from its place, and lies around `near`."""
    modules: list[str] = []

    def relocated(module: str, name: str) -> str:
        if module.endswith(".py"):
            return f"{_found([Path(module)], near) or module}:{name}"
        modules.append(module.partition(".")[0])
        return f"{module}:{name}"

    def folder_of_modules(folder: str) -> str:
        files = (Path(folder, name + suffix) for name in modules for suffix in ("", ".py"))
        found = None if os.path.exists(folder) else _found(files, near)
        return str(found.parent) if found else folder

    changes = {}
    for key in REFERENCES:
        old = value_at(config, key)
        if (new := with_references(old, relocated)) != old:
            changes[key] = new
    old = value_at(config, "env.import_path")
    if isinstance(old, list) and (new := [folder_of_modules(str(path)) for path in old]) != old:
        changes["env.import_path"] = new
    for key in FILE_KEYS:
        if isinstance(path := config.get(key), str) and (found := _found([Path(path)], near)):
            changes[key] = str(found)
    return changes


def _found(paths: Iterable[Path], near: Path) -> Path | None:
    """The longest end of a missing path that leads on from a folder above `near`."""
    missing = [path for path in paths if path.is_absolute() and not os.path.exists(path)]
    ends = [path.parts[start:] for path in missing for start in range(1, len(path.parts))]
    above_it = list(near.resolve().parents)
    if any(os.path.exists(folder / URL_FILE) for folder in above_it[:2]):
        above_it = [Path.cwd(), *Path.cwd().parents]
    places = (
        above.joinpath(*end) for end in sorted(ends, key=len, reverse=True) for above in above_it
    )
    return next(filter(os.path.exists, places), None)
