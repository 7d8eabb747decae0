"""The built-in algorithms. Each is one file of `repertory.extend`'s parts, with an `ALGORITHM`."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING

from repertory.errors import InputError, suggestion
from repertory.system.user_code import import_module

if TYPE_CHECKING:
    from repertory.extend import Algorithm

NAMES = (
    "ppo",
    "a2c",
    "impala",
    "dqn",
    "ddpg",
    "td3",
    "sac",
    "mappo",
    "maddpg",
    "ga",
    "es",
    "bc",
    "iql",
)


def source_of(name: str) -> str:
    return Path(__file__).with_name(f"{_built_in(name)}.py").read_text()


def find(name: str) -> "Algorithm":
    """One of ours by its name, or a user's as `file.py:name` or `package.module:name`."""
    from repertory.extend import Algorithm  # Loads torch, which printing a file does without.

    source, _, attribute = name.rpartition(":")
    if source:
        found = {k: v for k, v in vars(import_module(source)).items() if isinstance(v, Algorithm)}
        if attribute not in found:
            cure = suggestion(attribute, found) if found else "Define it there."
            raise InputError(f"{source} has no Algorithm named {attribute}. {cure}")
        return found[attribute]
    if name.endswith(".py"):
        raise InputError(f"Name the Algorithm in {name} too, as in {name}:ALGORITHM.")
    algorithm: Algorithm = importlib.import_module(f"{__name__}.{_built_in(name)}").ALGORITHM
    return algorithm


def _built_in(name: str) -> str:
    if (known := name.strip().lower()) not in NAMES:
        raise InputError(f"There is no algorithm {name}. {suggestion(name, NAMES)}")
    return known
