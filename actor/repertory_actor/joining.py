"""Finds a launcher on another machine through the run's folder."""

import logging
import threading
from contextlib import closing, suppress
from pathlib import Path

from repertory.errors import RepertoryError
from repertory.runs.folder import RunFolder
from repertory.transport.client_auth import ClientAuth
from repertory.transport.rpc import Client

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0


def find_run(path: Path, stop: threading.Event) -> tuple[str, ClientAuth] | None:
    """Waits for addresses and a token that work, not an earlier start's. Returns None on `stop`."""
    log.info("Waiting for `repertory train --host` to train in %s", path)
    folder = RunFolder(path)
    while True:
        with suppress(OSError, RepertoryError):
            if (addresses := folder.last_address) and (token := folder.actor_token):
                with closing(Client(addresses.partition(",")[0], ClientAuth(token))) as client:
                    client.status()
                return addresses, ClientAuth(token)
        if stop.wait(_POLL_SECONDS):
            return None
