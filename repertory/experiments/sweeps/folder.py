"""A sweep's folder: its runs, and `sweep.json`, which has what they do not tell."""

import copy
import json
import threading
from collections.abc import Collection
from pathlib import Path
from typing import Any

from repertory.config.draft import Draft, flattened
from repertory.config.references import places
from repertory.config.schema import CODE_KEYS, FILE_KEYS
from repertory.config.secrets import unnamed, without_secrets
from repertory.config.types import as_read
from repertory.errors import InputError
from repertory.runs.budget import LIMITS
from repertory.runs.edits import edited_keys
from repertory.runs.store import Store
from repertory.system.files import users_path, write_atomically
from repertory.system.urls import url_in

FORMAT = 1

_NAME = "sweep.json"


class SweepFolder:
    def __init__(self, location: str, identity: dict[str, Any]) -> None:
        """Only a command with the same `identity` continues the sweep that is there."""
        self.location = url_in(location) or location
        self._store = Store(self.location) if url_in(location) else None
        self._lock = threading.Lock()
        identity = json.loads(json.dumps(identity, default=str))
        self.state: dict[str, Any] = self._read() or {"format": FORMAT, "identity": identity}
        if self.state.get("format") != FORMAT:
            raise InputError(f"{location} has a sweep of another format. Upgrade Repertory.")
        stored = self.state["identity"] = without_secrets(self.state["identity"])
        if changed := [key for key, value in identity.items() if stored.get(key) != value]:
            raise InputError(
                f"{location} holds a sweep with another {changed[0]}. Repeat its command to "
                "continue it, or choose another --out."
            )

    def require_same_settings(self, shared: Draft, varied: Collection[str]) -> None:
        """Refuses edits of a grid, which may only move, and gain values, keys, seeds and budget."""
        now = _without_folders(shared)
        before = self.state.setdefault("shared", now)
        for key in edited_keys(_as_read(before), _as_read(now)):
            if key not in (*LIMITS, "seed", "env.import_path", *varied):
                raise InputError(
                    f"{shared.place(key)}{key} is {now.get(key, 'not set')}, and the runs in "
                    f"{self.location} have {before.get(key, 'its default')}. Choose another --out."
                )

    def place(self, name: str) -> str:
        return f"{self.location.rstrip('/')}/{name}"

    def save(self) -> None:
        with self._lock:
            content = json.dumps(self.state, indent=1).encode()
            if self._store:
                self._store.write(_NAME, content)
                return
            with users_path(path := Path(self.location, _NAME), "--out"):
                write_atomically(path, content)

    def _read(self) -> dict[str, Any] | None:
        def read(name: str) -> bytes | None:
            if self._store:
                return self._store.read(name)
            return path.read_bytes() if (path := Path(self.location, name)).is_file() else None

        try:
            if read("run.json"):
                raise InputError(f"{self.location} holds a single run. Choose another --out.")
            return dict(json.loads(content)) if (content := read(_NAME)) else None
        except (OSError, TypeError, ValueError) as error:
            raise InputError(f"Cannot read {self.place(_NAME)}: {error}.") from None


def _as_read(values: dict[str, Any]) -> dict[str, Any]:
    """Normalises the spelling of numbers and words, as validation would."""
    return {key: as_read(value) for key, value in values.items()}


def _without_folders(draft: Draft) -> dict[str, Any]:
    """Returns the keys that are set, as plain JSON, with each file's name in place of its path."""
    values = copy.deepcopy(draft.values)
    for group in CODE_KEYS:
        for place in places(values, group):
            place.lead_to(Path(place.module).name)
    for key in FILE_KEYS:
        if values.get(key):
            values[key] = Path(str(values[key])).name
    return dict(json.loads(json.dumps(unnamed(dict(flattened(values))), default=str)))
