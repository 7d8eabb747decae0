"""The built-in algorithms. Each is one file of `repertory.extend`'s parts, with an `ALGORITHM`.

MAPPO and DDPG have no update of their own, and so are in the files of PPO and TD3.
"""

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

_VARIANTS = {
    "mappo": ("ppo", "Multi-agent PPO (Yu et al. 2022, arXiv 2103.01955)."),
    "ddpg": ("td3", "Deep deterministic policy gradients (Lillicrap et al. 2016)."),
}
"""The file that has each under its name in capitals, and its title."""


def source_of(name: str) -> str:
    """A file whose `ALGORITHM` is this one, and whose first line is its title."""
    name = _built_in(name)
    if name in _VARIANTS:
        base, title = _VARIANTS[name]
        rest = source_of(base).removeprefix('"""')
        return f'"""{title}\n\n{rest}\nALGORITHM = {name.upper()}\n'
    return Path(__file__).with_name(f"{name}.py").read_text()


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
    name = _built_in(name)
    module, attribute = name, "ALGORITHM"
    if name in _VARIANTS:
        module, attribute = _VARIANTS[name][0], name.upper()
    algorithm: Algorithm = getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
    return algorithm


def _built_in(name: str) -> str:
    known = name.strip().lower()
    if known not in NAMES:
        raise InputError(f"There is no algorithm {name}. {suggestion(name, NAMES)}")
    return known
