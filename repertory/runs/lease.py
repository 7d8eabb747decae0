"""Keeps a second trainer away from a run at a URL, where there are no locks.

Its holder rewrites one file every few seconds. A newcomer only watches for a change, so clocks need
not agree.
"""

import json
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from repertory.errors import InputError
from repertory.runs.store import Store

NAME = ".lease"
RENEW_SECONDS = 3.0

_STALE_SECONDS = 15.0
_SETTLE_SECONDS = 0.5


class Lease:
    def __init__(self, store: Store) -> None:
        self._store, self._owner = store, secrets.token_hex(8)

    def take(self, tell: Callable[[str], None]) -> bool:
        """Returns whether its last holder died with it."""
        if (found := self._store.read(NAME)) is not None:
            tell(
                f"Waiting {_STALE_SECONDS:g} s, to see whether {self._store.url} is still training."
            )
            deadline, now = time.monotonic() + _STALE_SECONDS, found
            while now == found and time.monotonic() < deadline:
                time.sleep(_SETTLE_SECONDS)
                now = self._store.read(NAME) or b""
            if now and now != found:
                raise self._refusal()
        self._write()
        time.sleep(_SETTLE_SECONDS)  # Of two that came at once, the later write wins.
        if not self.is_held():
            raise self._refusal()
        return found is not None

    def is_held(self) -> bool:
        return self._owner.encode() in (self._store.read(NAME) or b"")

    def renew(self) -> bool:
        """False if another trainer has taken it, as one may when this one is cut off."""
        if is_held := self.is_held():
            self._write()
        return is_held

    def release(self) -> None:
        if self.is_held():
            self._store.delete(NAME)

    def _write(self) -> None:
        self._store.write(NAME, json.dumps({"owner": self._owner, "time": time.time()}).encode())

    def _refusal(self) -> InputError:
        return InputError(
            f"{self._store.url} is being trained by another process. Stop that first."
        )


def seems_held(copy: Path) -> bool:
    """By the clock, in a folder that was fetched from a URL. It is good enough for a listing."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return bool(
            time.time() - json.loads((copy / NAME).read_bytes())["time"] < 2 * _STALE_SECONDS
        )
    return False
