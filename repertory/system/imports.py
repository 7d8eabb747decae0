"""Finds the user's files that a config's code imports, without running any of it."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

_ENTRY_POINT = re.compile(r"([A-Za-z_][\w.]*):[A-Za-z_]\w*")


def code_files(modules: Sequence[str], import_path: Iterable[Path]) -> set[Path]:
    """`modules` are paths of files or dotted names. Installed packages are left out."""
    paths = [Path(module) for module in modules if module.endswith(".py")]
    # As when they are loaded, a file's folder and its package's are added to the import path.
    roots = [*import_path, *(root for path in paths for root in (path.parent, _top(path)))]
    names = [module for module in modules if not module.endswith(".py")]
    waiting = [path for path in paths if path.is_file()]
    waiting += [path for name in names for path in _absolute(name, roots)]
    found: set[Path] = set()
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            waiting += _imported_by(path, roots)
    return found


def _top(path: Path) -> Path:
    """The folder from which a file's package is imported."""
    return next((up for up in path.parents if not (up / "__init__.py").is_file()), path.parent)


def _imported_by(path: Path, roots: list[Path]) -> Iterator[Path]:
    yield from _along(_top(path), path.parent.relative_to(_top(path)).parts)
    try:
        tree = ast.parse(path.read_bytes())
    except SyntaxError:  # Left for the check to report, with its traceback.
        return
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                for alias in names:
                    yield from _absolute(alias.name, roots)
            case ast.ImportFrom(module=module, names=names, level=level):
                for alias in names:
                    name = f"{module}.{alias.name}" if module else alias.name
                    if not level:
                        yield from _absolute(name, roots)
                    elif level <= len(path.parents):
                        yield from _along(path.parents[level - 1], name.split("."))
            case ast.Constant(value=str(text)) if entry_point := _ENTRY_POINT.fullmatch(text):
                yield from _absolute(entry_point[1], roots)


def _absolute(name: str, roots: list[Path]) -> Iterator[Path]:
    parts = name.split(".")
    if parts[0] not in {"repertory", *sys.stdlib_module_names}:
        for root in roots:
            yield from _along(root, parts)


def _along(folder: Path, parts: Iterable[str]) -> Iterator[Path]:
    """The files that importing a dotted name from this folder runs."""
    for part in parts:
        candidates = (folder / part / "__init__.py", folder / f"{part}.py")
        yield from (path for path in candidates if path.is_file())
        folder /= part
