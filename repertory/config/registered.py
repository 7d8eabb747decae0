"""Spells out an id that the calling program has registered, which no other process would know."""

import inspect
import sys
import sysconfig
from importlib.metadata import entry_points
from importlib.util import find_spec
from typing import Any

from repertory.config.draft import Draft
from repertory.errors import InputError


def spell_out_registration(draft: Draft) -> None:
    """Puts its entry point in the id's place. Its settings yield to those of the draft."""
    keys, gymnasium = draft.values.get("env"), sys.modules.get("gymnasium")
    if not (gymnasium and isinstance(keys, dict) and isinstance(keys.get("id"), str)):
        return
    spec = gymnasium.registry.get(keys["id"])
    if spec is None or keys.get("backend") == "envpool" or _is_known_to_all(spec):
        return
    wrappers = [
        {"id": _reference(spec.id, wrapper.entry_point), "kwargs": wrapper.kwargs or {}}
        for wrapper in spec.additional_wrappers
    ]
    spelled = {"env.id": _reference(spec.id, spec.entry_point or spec.vector_entry_point)}
    if spec.kwargs and isinstance(given := keys.get("kwargs", {}), dict):
        spelled["env.kwargs"] = {k: v for k, v in spec.kwargs.items() if k not in given}
    if spec.max_episode_steps and not keys.get("max_episode_steps"):
        spelled["env.max_episode_steps"] = spec.max_episode_steps
    if wrappers and isinstance(listed := keys.get("wrappers", []), list):
        spelled["env.wrappers"] = wrappers + listed
    draft.update(spelled, f"the registration of {spec.id}")


def _is_known_to_all(spec: Any) -> bool:
    """`find_env` finds Gymnasium's own ids, ALE's, and those of a package with an entry point."""
    plugins = {plugin.name.lower() for plugin in entry_points(group="gymnasium.envs")}
    return (
        f'"{spec.id}"' in inspect.getsource(sys.modules["gymnasium.envs"])
        or (spec.id.startswith("ALE/") or "NoFrameskip" in spec.id)
        or (spec.namespace or "__root__").lower() in plugins
    )


def _reference(env_id: str, entry_point: Any) -> Any:
    """By its module if that is installed, and otherwise by its file."""
    if isinstance(entry_point, str):
        module, _, name = entry_point.partition(":")
    else:
        module, name = entry_point.__module__, getattr(entry_point, "__qualname__", "")
    if module in sys.modules:
        file = getattr(sys.modules[module], "__file__", None)
    else:
        file = found.origin if (found := find_spec(module)) else None
    if not (file and name.isidentifier()):
        raise InputError(
            f"Actors cannot import the entry point of {env_id}. Register a class or function that "
            "is defined at the top level of a file, or pass that as `env`."
        )
    is_installed = file.startswith((sysconfig.get_path("purelib"), sysconfig.get_path("platlib")))
    return f"{module if is_installed or not file.endswith('.py') else file}:{name}"
