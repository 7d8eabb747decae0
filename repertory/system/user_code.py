"""Finds and calls code that a config names, as `path/to/file.py:name` or `package.module:name`."""

import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any

from repertory.errors import InputError, RepertoryError, RunError, suggestion, users_traceback
from repertory.system.imports import remove_stale_bytecode
from repertory.system.kept_modules import copy_holding, import_kept
from repertory.system.text import printable, shortened

IN_USERS_CODE = ContextVar("in_users_code", default=False)

_MAX_TRACEBACK = 20_000
_EXTRAS = {
    "ale_py": ("atari", "ale-py"),
    "Box2D": ("box2d", "box2d"),
    "envpool": ("envpool", "envpool"),
    "mpe2": ("mpe", "mpe2"),
    "mujoco": ("mujoco", '"gymnasium[mujoco]"'),
}
"""For a simulator's module, the extra that has it and the package to install."""


@contextmanager
def users_code(doing: str) -> Iterator[None]:
    """Reports an exception with the user's own traceback, or with the extra that it calls for."""
    token = IN_USERS_CODE.set(True)
    arguments, sys.argv = sys.argv, sys.argv[:1]  # Code that parses them would find ours.
    try:
        yield
    except RepertoryError:
        raise
    except (Exception, SystemExit) as error:
        missing = error.__cause__ or error
        if isinstance(missing, ModuleNotFoundError) and missing.name in _EXTRAS:
            extra, package = _EXTRAS[missing.name]
            raise InputError(
                f"{doing} needs {missing.name}, from Repertory's {extra} extra. "
                f"Install it: {sys.executable} -m pip install {package}"
            ) from None
        raise RunError(f"{doing} failed:\n{shown_traceback(error)}") from None
    finally:
        sys.argv = arguments
        IN_USERS_CODE.reset(token)


def shown_traceback(error: BaseException) -> str:
    """Formats the user's traceback so that it is safe for a message, a log and a terminal."""
    return printable(shortened(users_traceback(error), _MAX_TRACEBACK))


def add_import_path(folders: Iterable[str]) -> None:
    sys.path.extend(folder for folder in folders if folder not in sys.path)


def find_callable(reference: str) -> Callable[..., Any]:
    module_name, _, name = reference.rpartition(":")
    if not module_name:
        raise InputError(f"{reference} names no code. Write it as path/to/file.py:Name.")
    return callable_in(import_module(module_name), module_name, name, set())


def callable_in(module: ModuleType, source: str, name: str, ids: set[str]) -> Callable[..., Any]:
    found: Callable[..., Any] | None = getattr(module, name, None)
    if callable(found):
        return found
    choices = ids | {
        key
        for key, value in vars(module).items()
        if callable(value) and str(getattr(value, "__module__", "")).startswith(module.__name__)
    }
    cure = suggestion(name, choices) if choices else "Define it there."
    raise InputError(f"{source} has no class or function {name}. {cure}")


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # Compiled classes may have no signature.
        return {"kwargs": inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD)}


def takes(function: Callable[..., Any], name: str) -> bool:
    return any(p.name == name or p.kind is p.VAR_KEYWORD for p in parameters_of(function).values())


def check_arguments(
    function: Callable[..., Any], kwargs: Mapping[str, Any], key: str, given: int = 0
) -> None:
    """Refuses unknown and missing kwargs. We pass the first `given` arguments ourselves."""
    parameters = list(parameters_of(function).values())
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    named = {
        p.name: p for p in parameters[given:] if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    }
    title = getattr(function, "__name__", "it")
    for name in kwargs:
        if name not in named and not takes_any:
            cure = suggestion(name, named, f"{key}.") if named else "Remove it."
            raise InputError(f"{key}.{name}: {title} takes no such argument. {cure}")
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in kwargs:
            raise InputError(f"{key}.{name} is missing, and {title} needs it. Set it.")


def import_module(name: str) -> ModuleType:
    if name.endswith(".py"):
        return _import_file(Path(name))
    if name == "__main__" or not all(part.isidentifier() for part in name.split(".")):
        raise InputError(
            f"Actors cannot import {name!r}. Put the code in a file, such as my_env.py, "
            "and name it as my_env.py:MyEnv."
        )
    if name not in sys.modules:
        remove_stale_bytecode(name)
    with users_code(f"Importing {name}"):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if error.name in _EXTRAS or not f"{name}.".startswith(f"{error.name}."):
                raise
    raise InputError(
        f"There is no module {name}. Install it, or name its file: path/to/it.py:NAME."
    )


def _import_file(path: Path) -> ModuleType:
    """Imports a file so that it can import its neighbours, by absolute or relative name."""
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a long name.)
        raise InputError(f"There is no file {path}. Correct the path, or put the file there.")
    path = path.resolve()
    if copy := copy_holding(path):
        with users_code(f"Importing {path}"):
            return import_kept(path, copy)
    root, name = path.parent, path.stem
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, name = root.parent, f"{root.name}.{name}"
    name = name.removesuffix(".__init__")
    # Appended, so that a user's actor.py or queue.py cannot hide a module that we need.
    add_import_path([str(path.parent), str(root)])
    importlib.invalidate_caches()
    alias = f"{path.stem}@{path.parent}".replace(".", "_")
    is_imported = getattr(sys.modules.get(name), "__file__", None) == str(path)
    if not is_imported and alias not in sys.modules:
        remove_stale_bytecode(str(path))
    with users_code(f"Importing {path}"):
        if _leads_to(name, path):
            return importlib.import_module(name)
        # Its name is taken by another module, as test.py's is.
        if alias not in sys.modules:
            spec = importlib.util.spec_from_file_location(alias, path)
            assert spec is not None
            assert spec.loader is not None
            sys.modules[alias] = importlib.util.module_from_spec(spec)
            try:
                spec.loader.exec_module(sys.modules[alias])
            except BaseException:
                del sys.modules[alias]
                raise
        return sys.modules[alias]


def _leads_to(name: str, path: Path) -> bool:
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return False
    return bool(spec and spec.origin and Path(spec.origin).resolve() == path)
