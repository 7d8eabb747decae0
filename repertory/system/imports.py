"""Finds the user's files that a config's code imports, without running any of it."""

import ast
import functools
import os
import re
import site
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import cache_from_source, find_spec
from pathlib import Path

_ENTRY_POINT = re.compile(r"([A-Za-z_][\w.]*):[A-Za-z_]\w*")


def code_files(modules: Sequence[str], import_path: Iterable[Path]) -> set[Path]:
    """Returns the files that these paths or dotted names import, but for installed packages."""
    paths = [Path(module) for module in modules if module.endswith(".py")]
    # As when they are loaded, a file's folder and its package's are added to the import path.
    roots = [*import_path, *(root for path in paths for root in (path.parent, package_root(path)))]
    names = [module for module in modules if not module.endswith(".py")]
    waiting = [path for path in paths if os.path.isfile(path)]  # noqa: PTH113
    waiting += [path for name in names for path in _absolute(name, roots)]
    found: set[Path] = set()
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            waiting += _imported_by(path, roots)
    return found


def remove_stale_bytecode(module: str) -> None:
    """Makes sure that importing one of the user's modules runs its files as they are now.

    Python compares only a file's size and its time in whole seconds, so it misses an edit such as
    1.0 to 2.0 that a script makes within a second, or that arrives with the old time.
    """
    for file in code_files([module], map(Path, source_roots([module]))):
        bytecode = Path(cache_from_source(str(file)))
        with suppress(OSError):
            if bytecode.stat().st_mtime_ns <= file.stat().st_ctime_ns:
                bytecode.unlink()


def source_roots(modules: Iterable[str]) -> list[str]:
    """Returns the folders from which dotted names come as source, as in an editable install."""
    specs = (_spec(module) for module in modules if not is_installed(module))
    files = (spec.origin for spec in specs if spec and spec.origin and spec.has_location)
    return [str(package_root(Path(file))) for file in files]


def is_installed(module: str) -> bool:
    """Whether a module is part of an installed package, and not of files that the user edits."""
    spec = _spec(module)
    places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
    libraries = (*site.getsitepackages(), site.getusersitepackages())
    return module.partition(".")[0] == "repertory" or any(x.startswith(libraries) for x in places)


def _spec(module: str) -> ModuleSpec | None:
    """Finds a module's outermost package, without importing anything."""
    top = module.partition(".")[0]
    try:
        return None if module.endswith(".py") else find_spec(top)
    except (ImportError, ValueError):
        return None


def package_root(path: Path) -> Path:
    """Returns the folder from which a file's package is imported."""
    return next((up for up in path.parents if not (up / "__init__.py").is_file()), path.parent)


def _imported_by(path: Path, roots: list[Path]) -> Iterator[Path]:
    yield from _along(package_root(path), path.parent.relative_to(package_root(path)).parts)
    try:
        imports = _imports_in(path.read_bytes())
    except (OSError, SyntaxError, ValueError):  # Left for the check to report, with its traceback.
        return
    for name, level in imports:
        if not level:
            yield from _absolute(name, roots)
        elif level <= len(path.parents):
            yield from _along(path.parents[level - 1], name.split("."))


@functools.lru_cache(maxsize=256)  # Every process of a run asks several times.
def _imports_in(source: bytes) -> frozenset[tuple[str, int]]:
    """Returns the dotted names that it may import, each with its number of leading dots."""
    found: set[tuple[str, int]] = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=names):
                found.update((alias.name, 0) for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                prefix = f"{module}." if module else ""
                found.update((prefix + alias.name, level) for alias in names)
            case ast.Constant(value=str(text)) if entry_point := _ENTRY_POINT.fullmatch(text):
                found.add((entry_point[1], 0))
    return frozenset(found)


def _absolute(name: str, roots: list[Path]) -> Iterator[Path]:
    parts = name.split(".")
    if parts[0] not in {"repertory", *sys.stdlib_module_names}:
        for root in roots:
            yield from _along(root, parts)


def _along(folder: Path, parts: Iterable[str]) -> Iterator[Path]:
    """Yields the files that importing a dotted name from this folder runs."""
    for part in parts:
        candidates = (folder / part / "__init__.py", folder / f"{part}.py")
        yield from (path for path in candidates if path.is_file())
        folder /= part
