"""Tells whether two processes have the same code for what a config names."""

import functools
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from gymnasium.envs.registration import EnvSpec

from repertory.config.references import places
from repertory.config.schema import CODE_KEYS, NO_ENV, Config
from repertory.envs.make.find import find_env
from repertory.system.user_code import add_import_path, import_module


def code_hashes(config: Config) -> dict[str, str]:
    """By module. What those import in turn is not followed."""
    add_import_path(config.env.import_path)
    specs = {name: import_module(name).__spec__ for name in _modules(config)}
    files = {name: spec and spec.origin for name, spec in specs.items()}
    return {name: _hash(file) for name, file in files.items() if file and file.endswith(".py")}


def difference(config: Config, theirs: Mapping[str, str]) -> str | None:
    ours = code_hashes(config)
    if changed := [name for name in sorted(theirs) if ours.get(name) != theirs[name]]:
        return (
            f"This actor's code of {', '.join(changed)} differs from the learner's. "
            "Start it with the same files or image."
        )
    return None


def _modules(config: Config) -> Iterator[str]:
    values = config.model_dump()
    values["evaluation"]["scenarios"] = {}  # Their code is imported only when they are played.
    references = [x.holder[x.key] for group in CODE_KEYS for x in places(values, group)]
    env = config.env
    is_made = env.spaces is None and env.id != NO_ENV and env.backend == "gymnasium"
    found = find_env(env.id) if is_made else None
    if isinstance(found, EnvSpec) and isinstance(found.entry_point, str):
        references.append(found.entry_point)
    return (reference.rpartition(":")[0] for reference in references if ":" in reference)


@functools.cache
def _hash(file: str) -> str:
    """Taken once, since a process keeps the code that it imported. Line endings do not count."""
    return hashlib.sha256(Path(file).read_bytes().replace(b"\r\n", b"\n")).hexdigest()
