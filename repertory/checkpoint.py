"""Checkpoints: one safetensors file each, complete in itself. docs/formats.md has the layout."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors
import safetensors.numpy

from repertory.errors import InputError, RunError
from repertory.folder import RunFolder, write_atomically
from repertory.rows import Array

FORMAT = 1


@dataclass(frozen=True)
class Checkpoint:
    config: str
    """As JSON."""
    spaces: str
    """As JSON."""
    counters: dict[str, Any]
    parts: dict[str, dict[str, Array]]
    """`policy`, `trainer` and `normalizer`. Acting needs only the first."""

    @property
    def tensors(self) -> dict[str, Array]:
        return {
            f"{part}/{name}": array
            for part, state in self.parts.items()
            for name, array in state.items()
        }

    @staticmethod
    def parts_in(tensors: Mapping[str, Array]) -> dict[str, dict[str, Array]]:
        parts: dict[str, dict[str, Array]] = {}
        for key, array in tensors.items():
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = array
        return parts

    def save(self, path: Path) -> None:
        require_finite(tensors := self.tensors)
        metadata = {
            "format": str(FORMAT),
            "config": self.config,
            "spaces": self.spaces,
            "counters": json.dumps(self.counters),
        }
        try:
            write_atomically(path, safetensors.numpy.save(tensors, metadata))
        except OSError as error:
            raise RunError(f"Cannot write {path}: {error.strerror}.") from None

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with safetensors.safe_open(path, "numpy") as file:
                metadata = file.metadata() or {}
                if metadata["format"] != str(FORMAT):
                    raise InputError(
                        f"{path} has format {metadata['format']}, and this release reads format "
                        f"{FORMAT}. Upgrade Repertory."
                    )
                names = file.keys()
                parts = cls.parts_in({name: file.get_tensor(name) for name in names})
            counters = json.loads(metadata["counters"])
            return cls(metadata["config"], metadata["spaces"], counters, parts)
        except (OSError, KeyError, ValueError, safetensors.SafetensorError) as error:
            raise InputError(
                f"{path} is damaged or is no checkpoint of Repertory's ({error}). "
                "Restore it from a copy."
            ) from None


def checkpoint_path(path: Path, name: str | None) -> Path:
    """In a run's folder, by default the best or else the latest. `path` may be the file itself."""
    if path.suffix == ".safetensors" and path.is_file():
        return path
    folder = RunFolder.existing(path)
    known = ["best", "latest", "initial", *(file.stem for file in folder.numbered_checkpoints())]
    if name is not None and name not in known:
        raise InputError(f"There is no checkpoint {name!r}. Choose from {', '.join(known)}.")
    for candidate in [name] if name else ["best", "latest"]:
        if folder.checkpoint(candidate).exists():
            return folder.checkpoint(candidate)
    raise InputError(
        f"{path} has no {name + ' ' if name else ''}checkpoint yet. "
        f"Let it train for longer, or continue it with `{folder.resume_command}`."
    )


def starting_point(folder: RunFolder) -> Checkpoint | None:
    """What a learner goes on from."""
    paths = (folder.checkpoint(name) for name in ("latest", "initial"))
    return next((Checkpoint.load(path) for path in paths if path.exists()), None)


def saved_counters(folder: RunFolder) -> dict[str, Any]:
    """How far the run is if it resumes now."""
    latest = folder.checkpoint("latest")
    counters = Checkpoint.load(latest).counters if latest.exists() else {}
    return {k: counters.get(k, 0) for k in ("env_steps", "episodes", "updates", "wall_seconds")}


def require_finite(state: dict[str, Array]) -> None:
    for name, array in state.items():
        if not np.isfinite(array).all():
            raise RunError(
                f"Training has diverged: {name} is no longer finite, and was neither published "
                "nor saved. Lower algo.learning_rate, or turn on the keys under `normalize`."
            )
