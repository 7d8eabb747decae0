"""A sweep's folder: its runs, and `sweep.json`, which has what they do not tell."""

import copy
import json
import threading
from collections.abc import Collection
from pathlib import Path
from typing import Any

from repertory.config.draft import Draft, flattened
from repertory.config.references import KEYS, places
from repertory.config.secrets import unnamed, without_secrets
from repertory.config.types import as_read
from repertory.errors import InputError
from repertory.runs.budget import LIMITS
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
        """For a grid, which may gain values, keys to vary, seeds and budget, and may be moved."""
        values = copy.deepcopy(shared.values)
        for group in KEYS:
            for place in places(values, group):
                place.lead_to(Path(place.module).name)
        now = json.loads(json.dumps(unnamed(dict(flattened(values))), default=str))
        before = self.state.setdefault("shared", now)
        for key in sorted(before.keys() | now.keys()):
            is_free = key in (*LIMITS, "seed", "env.import_path") or key in varied
            if not is_free and _as_read(key, before) != _as_read(key, now):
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


def _as_read(key: str, values: dict[str, Any]) -> Any:
    value = values.get(key)
    return Path(value).name if key in ("demonstrations", "warm_start") and value else as_read(value)
