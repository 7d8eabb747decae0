"""Imports a kept copy of the user's networks, apart from any other version of the same modules.

The copy's modules live in a package of their own, to which their `import` statements are led.
"""

import builtins
import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from repertory.system.home import cache_folder
from repertory.system.imports import is_installed, package_root

_origins: dict[Path, Path] = {}


def copies_folder() -> Path:
    return cache_folder().resolve() / "code"


def note_origin(copy: Path, origin: str) -> None:
    """Notes where a copy was taken from, since its modules may look for data there."""
    _origins[copy] = Path(origin)


def copy_holding(path: Path) -> Path | None:
    """Returns the kept copy of networks that a file is part of, if any."""
    holders = (up for up in path.parents if up.parent == copies_folder())
    return next((up for up in holders if up.name.startswith("networks-")), None)


def import_kept(path: Path, copy: Path) -> ModuleType:
    top = package_root(path)
    package = f"repertory_kept_{hashlib.sha256(bytes(top)).hexdigest()[:16]}"
    if package not in sys.modules:
        folders = [top, path.parent, copy, *sorted(map(package_root, copy.rglob("*.py")))]
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = list(dict.fromkeys(map(str, folders)))
        sys.modules[package] = importlib.util.module_from_spec(spec)
        sys.meta_path.insert(0, _Finder(package, copy))
    name = ".".join(path.relative_to(top).with_suffix("").parts).removesuffix(".__init__")
    return importlib.import_module(f"{package}.{name}")


class _Finder:
    def __init__(self, package: str, copy: Path) -> None:
        self._package, self._copy = package, copy

    def find_spec(self, name: str, path: Sequence[str] | None, _: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(f"{self._package}.") else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin, self)
        return spec

    def prepare(self, module: ModuleType, file: Path) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        with suppress(KeyError):
            original = _origins[self._copy] / file.relative_to(self._copy)
            module.__file__ = str(original if original.parent.is_dir() else file)

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level or not self._has(top):
            return builtins.__import__(name, globals, locals, fromlist, level)
        inner = builtins.__import__(f"{self._package}.{name}", globals, locals, fromlist)
        return inner if fromlist else sys.modules[f"{self._package}.{top}"]

    def _has(self, top: str) -> bool:
        folders = map(Path, sys.modules[self._package].__path__)
        is_there = any((x / top).is_dir() or (x / f"{top}.py").is_file() for x in folders)
        return is_there and top not in sys.stdlib_module_names and not is_installed(top)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, finder: _Finder) -> None:
        super().__init__(name, path)
        self._finder = finder

    def exec_module(self, module: ModuleType) -> None:
        self._finder.prepare(module, Path(self.path))
        super().exec_module(module)
