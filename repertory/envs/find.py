"""Finds the code that `env.id` or a wrapper's id refers to."""

import importlib
import importlib.util
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, find_highest_version, parse_env_id

from repertory.errors import InputError, RepertoryError, RunError, suggestion, users_traceback

_EXTRAS = {"ale_py": "atari", "Box2D": "box2d", "mujoco": "mujoco"}
_INSTALL = {"atari": "ale-py", "box2d": '"gymnasium[box2d]"', "mujoco": '"gymnasium[mujoco]"'}


@contextmanager
def users_code(doing: str) -> Iterator[None]:
    """Reports an exception with the user's own traceback, or with the extra that it calls for."""
    try:
        yield
    except RepertoryError:
        raise
    except (Exception, SystemExit) as error:
        missing = error.__cause__ or error
        if isinstance(missing, ModuleNotFoundError) and (extra := _EXTRAS.get(missing.name or "")):
            raise InputError(
                f"{doing} needs {missing.name}, from Repertory's {extra} extra. "
                f"Install it: {sys.executable} -m pip install {_INSTALL[extra]}"
            ) from None
        raise RunError(f"{doing} failed:\n{users_traceback(error)}") from None


def find_env(reference: str) -> EnvSpec | Callable[..., Any]:
    """A registered environment's spec, or else the class or function that makes it."""
    module_name, _, name = reference.rpartition(":")
    if not module_name:
        if name.endswith(".py"):
            raise InputError(f"Name the class or function in {name} too, as in {name}:MyEnv.")
        if name.startswith("ALE/") or "NoFrameskip" in name:
            with users_code(name):
                importlib.import_module("ale_py")
        return _registered(name)
    known = set(gymnasium.registry)
    module = _import(module_name)
    if name.isidentifier() and (hasattr(module, name) or name not in gymnasium.registry):
        return _callable_in(module, module_name, name, set(gymnasium.registry) - known)
    return _registered(name)


def find_wrapper(reference: str) -> Callable[..., Any]:
    """A name without a module is one of Gymnasium's own wrappers."""
    module_name, _, name = reference.rpartition(":")
    if not module_name:
        module_name, name = "gymnasium.wrappers", name.removeprefix("gymnasium.wrappers.")
    return _callable_in(_import(module_name), module_name, name, set())


def _callable_in(module: ModuleType, source: str, name: str, ids: set[str]) -> Callable[..., Any]:
    found: Callable[..., Any] | None = getattr(module, name, None)
    if callable(found):
        return found
    choices = ids | {
        key
        for key, value in vars(module).items()
        if callable(value) and getattr(value, "__module__", "").startswith(module.__name__)
    }
    cure = suggestion(name, choices) if choices else "Define it there."
    raise InputError(f"{source} has no class or function {name}. {cure}")


def _registered(name: str) -> EnvSpec:
    try:
        namespace, base, version = parse_env_id(name)
    except gymnasium.error.Error:
        raise InputError(f"{name!r} is not an environment id, such as CartPole-v1.") from None
    if name in gymnasium.registry:
        return gymnasium.registry[name]
    if (newest := find_highest_version(namespace, base)) is not None:
        successor = f"{namespace + '/' if namespace else ''}{base}-v{newest}"
        if version is None:
            return gymnasium.registry[successor]
        raise InputError(f"Gymnasium does not offer {name}. Use {successor}.")
    guess = suggestion(name, gymnasium.registry)
    raise InputError(
        f"No environment {name} is registered. {guess + ' ' if guess.endswith('?') else ''}"
        f"If your own code registers it, name that too: my_file.py:{name} or my_package:{name}."
    )


def _import(name: str) -> ModuleType:
    if name.endswith(".py"):
        return _import_file(Path(name))
    if name == "__main__" or not all(part.isidentifier() for part in name.split(".")):
        raise InputError(
            f"Actors cannot import {name!r}. Put the environment in a file, such as my_env.py, "
            "and name it as my_env.py:MyEnv."
        )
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
    if not path.is_file():
        raise InputError(f"There is no file {path}. Correct the path, or put the file there.")
    path = path.resolve()
    root, name = path.parent, path.stem
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, name = root.parent, f"{root.name}.{name}"
    name = name.removesuffix(".__init__")
    # Appended, so that a user's actor.py or queue.py cannot hide a module that we need.
    sys.path.extend(folder for folder in (str(path.parent), str(root)) if folder not in sys.path)
    importlib.invalidate_caches()
    with users_code(f"Importing {path}"):
        if _leads_to(name, path):
            return importlib.import_module(name)
        # Its name is taken by another module, as test.py's is.
        alias = f"{path.stem}@{path.parent}".replace(".", "_")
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
