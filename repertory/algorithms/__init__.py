"""The algorithms. Each is one file that ends in an `ALGORITHM`; `interface` says what that is."""

import importlib

from repertory.errors import InputError, suggestion
from repertory.extend.interface import Algorithm
from repertory.system.user_code import import_module

NAMES = ("ppo", "a2c", "impala", "dqn", "ddpg", "td3", "sac", "mappo", "maddpg", "ga", "es")


def find(name: str) -> Algorithm:
    """One of ours by its name, or a user's as `file.py:name` or `package.module:name`."""
    source, _, attribute = name.rpartition(":")
    if source:
        found = {k: v for k, v in vars(import_module(source)).items() if isinstance(v, Algorithm)}
        if attribute not in found:
            cure = suggestion(attribute, found) if found else "Define it there."
            raise InputError(f"{source} has no Algorithm named {attribute}. {cure}")
        return found[attribute]
    if name.endswith(".py"):
        raise InputError(f"Name the Algorithm in {name} too, as in {name}:ALGORITHM.")
    if name not in NAMES:
        raise InputError(f"There is no algorithm {name}. {suggestion(name, NAMES)}")
    algorithm: Algorithm = importlib.import_module(f"{__name__}.{name}").ALGORITHM
    return algorithm
