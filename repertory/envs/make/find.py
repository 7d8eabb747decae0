"""Finds the code that `env.id` refers to."""

import importlib
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import entry_points
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, find_highest_version, parse_env_id

from repertory.errors import InputError, suggestion
from repertory.system.user_code import callable_in, import_module, parameters_of, users_code


def find_env(reference: str) -> EnvSpec | Callable[..., Any]:
    """Returns a registered environment's spec, or else the class or function that makes it."""
    module_name, _, name = reference.rpartition(":")
    if not module_name:
        if name.endswith(".py"):
            raise InputError(f"Name the class or function in {name} too, as in {name}:MyEnv.")
        if name.startswith("ALE/") or "NoFrameskip" in name:
            with users_code(name):
                importlib.import_module("ale_py")
        return _registered(name)
    known = set(gymnasium.registry)
    module = import_module(module_name)
    is_id = not (name.isidentifier() and hasattr(module, name))
    if is_id and name not in gymnasium.registry and hasattr(module, "register_envs"):
        _register(module.register_envs, reference)
    if name.isidentifier() and (hasattr(module, name) or name not in gymnasium.registry):
        return callable_in(module, module_name, name, set(gymnasium.registry) - known)
    return _registered(name)


def _registered(name: str) -> EnvSpec | Callable[..., Any]:
    try:
        namespace, base, version = parse_env_id(name)
    except gymnasium.error.Error:
        raise InputError(f"{name!r} is not an environment id, such as CartPole-v1.") from None
    if name not in gymnasium.registry and find_highest_version(namespace, base) is None:
        _load_plugins(namespace)
    if name in gymnasium.registry:
        return gymnasium.registry[name]
    if (newest := find_highest_version(namespace, base)) is not None:
        successor = f"{namespace + '/' if namespace else ''}{base}-v{newest}"
        if version is None:
            return gymnasium.registry[successor]
        raise InputError(f"Gymnasium does not offer {name}. Use {successor}.")
    from repertory.envs.make.zoo import find_game, game_ids  # Most runs do without PettingZoo.

    if game := find_game(name):
        return game
    known = {*gymnasium.registry, *game_ids()}
    is_absent = namespace and not any(k.lower().startswith(f"{namespace.lower()}/") for k in known)
    guess = "" if is_absent else suggestion(name, known)
    raise InputError(
        f"No environment {name} is registered. {guess + ' ' if guess.endswith('?') else ''}"
        f"Name the package or the file that registers it: my_package:{name} or my_file.py:{name}."
    )


def _load_plugins(namespace: str | None) -> None:
    """Calls the functions by which packages register their ids, as Gymnasium 0.29 did."""
    for plugin in entry_points(group="gymnasium.envs"):
        if plugin.name.lower() == (namespace or "__root__").lower():
            with suppress(Exception):  # It may have nothing to do with this id.
                _register(plugin.load(), plugin.value)


def _register(function: Any, name: str) -> None:
    if callable(function) and not parameters_of(function):
        with users_code(f"Registering {name}"), warnings.catch_warnings(action="ignore"):
            function()
