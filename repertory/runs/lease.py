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
from repertory.runs.store import Displaced, Guard, Store

NAME = ".lease"
RENEW_SECONDS = 3.0

_STALE_SECONDS = 15.0
_SETTLE_SECONDS = 0.5


class Lease:
    def __init__(self, store: Store) -> None:
        self._store, self._owner = store, secrets.token_hex(8)

    def take(self, tell: Callable[[str], None]) -> bool:
        """Takes the lease, and returns whether its last holder died without releasing it."""
        now = found = self._store.read(NAME)
        if found is not None:
            tell(
                f"Waiting {_STALE_SECONDS:g} s, to see whether {self._store.url} is still training."
            )
            deadline = time.monotonic() + _STALE_SECONDS
            while now == found and time.monotonic() < deadline:
                time.sleep(_SETTLE_SECONDS)
                now = self._store.read(NAME)
            if now and now != found:
                raise self._refusal()

        def require_unchanged() -> None:
            if self._store.read(NAME) != now:
                raise Displaced

        try:
            self._write(require_unchanged)
        except Displaced:
            raise self._refusal() from None
        time.sleep(_SETTLE_SECONDS)  # Without conditional writes, the later of two wins.
        if self.is_held():
            self._store.cut_off_uploads()
        if not self.is_held():
            raise self._refusal()
        return found is not None

    def is_held(self) -> bool:
        return self._owner.encode() in (self._store.read(NAME) or b"")

    def require(self) -> None:
        """Raises Displaced if another trainer has taken the lease while this one was cut off."""
        if not self.is_held():
            raise Displaced

    def renew(self) -> None:
        self._write(self.require)

    def release(self) -> None:
        with suppress(Displaced):
            self._store.delete(NAME, self.require)

    def _write(self, guard: Guard) -> None:
        content = json.dumps({"owner": self._owner, "time": time.time()}).encode()
        self._store.write(NAME, content, guard)

    def _refusal(self) -> InputError:
        return InputError(
            f"{self._store.url} is being trained by another process. Stop that first."
        )


def seems_held(copy: Path) -> bool:
    """Whether a fetched run's lease is fresh by our clock, which is good enough for a listing."""
    try:
        renewed = float(json.loads((copy / NAME).read_bytes())["time"])
    except (OSError, ValueError, KeyError, TypeError):
        return False
    return time.time() - renewed < 2 * _STALE_SECONDS
