"""Finds an id in PettingZoo's registries."""

import importlib
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import pettingzoo
from gymnasium.envs.registration import load_env_creator

from repertory.errors import InputError
from repertory.system.user_code import users_code


def game_ids() -> set[str]:
    return {*pettingzoo.aec_registry, *pettingzoo.parallel_registry}


def find_game(name: str) -> Callable[..., Any] | None:
    """Returns what makes a game, if it can in parallel form. Namespace and version are optional."""
    if name.startswith(("mpe/", "simple_")):
        with users_code(name):
            importlib.import_module("mpe2")
    wanted = re.sub(r"_v(?=\d+$)", "-v", name)
    base = re.sub(r"-v\d+$", "", wanted)
    pattern = re.compile(rf"(.+/)?{re.escape(base)}(-v(\d+))?")
    versions = {known: int(m[3] or 0) for known in game_ids() if (m := pattern.fullmatch(known))}
    if not versions:
        return None
    newest = max(sorted(versions), key=versions.__getitem__)
    exact = [known for known in sorted(versions) if f"/{known}".endswith(f"/{wanted}")]
    if not exact and base != wanted:
        raise InputError(f"PettingZoo does not offer {name}. Use {newest}.")
    found = exact[0] if exact else newest
    spec = pettingzoo.parallel_registry.get(found) or pettingzoo.aec_registry[found]
    with users_code(f"Importing {found}"):
        entry: Any = spec.entry_point
        create = load_env_creator(entry) if isinstance(entry, str) else entry
    limit = {"max_cycles": spec.max_cycles} if spec.max_cycles not in (None, -1) else {}
    return partial(create, **limit | spec.kwargs)
