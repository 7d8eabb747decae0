"""Remembers which Redis has a run's replay buffer, and moves it when the run is given another."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import parse_qsl, urlencode

from repertory.config import trust
from repertory.deploy.local.processes import ProcessGroup
from repertory.deploy.local.redis_server import RedisServer, find_server
from repertory.errors import InputError
from repertory.runs.folder import RunFolder
from repertory.system.files import write_atomically

OWN = "own"
"""In place of a URL: a server that Repertory starts, on the files in the run's folder."""

_EXIT_SECONDS = 60.0


def redis_for(folder: RunFolder | None, given: str | None) -> str | None:
    """Returns the URL of the Redis to use, or None for the run's own.

    An address that someone else's run names is refused, since it would be sent this user's
    password.
    """
    if given:
        return None if given == OWN else given
    if not (folder and (url := _remembered(folder))):
        return None
    if not _is_known(url):
        raise InputError(
            f"The replay buffer of {folder.location} is in the Redis at {url}, which you have not "
            f"used here. Name it with --redis, or go on without that buffer with --redis {OWN}."
        )
    from repertory.transport.redis_client import connect  # Takes 0.2 s, which most runs spare.

    try:
        connect(url).close()
    except InputError as error:
        raise InputError(
            f"The replay buffer of {folder.location} is in the Redis that it was last given. "
            f"{error} To go on without that buffer, use --redis {OWN}."
        ) from None
    return url


def bring_buffer(folder: RunFolder, url: str, is_own: bool, lock: IO[bytes]) -> str | None:
    """Sees to it that the Redis at `url` has the buffer. Returns what the user should know."""
    place = None if is_own else _without_password(url)
    former = _remembered(folder)
    if place:
        trust.trust([trust.claim("redis", place)])
    if place == former:
        return None
    can_be_read = _is_known(former) if former else has_own_buffer(folder)
    news = _copy(folder, former, url, is_own, lock) if can_be_read else None
    if place:
        write_atomically(_note(folder), (json.dumps({"url": place}) + "\n").encode())
    else:
        _note(folder).unlink()
    return news


def has_own_buffer(folder: RunFolder) -> bool:
    return any(folder.redis.glob("*/*"))


@contextmanager
def own_server(folder: RunFolder, lock: IO[bytes]) -> Iterator[str]:
    """Runs a Redis on the files in the run's folder, and yields its URL."""
    folder.make_subfolders()
    with closing(ProcessGroup()) as group:
        server = RedisServer(group, find_server()[0], folder, True, lock)
        server.wait_until_listening()
        yield server.url
        server.terminate()
        server.wait(_EXIT_SECONDS)


def _copy(
    folder: RunFolder, former: str | None, url: str, is_own: bool, lock: IO[bytes]
) -> str | None:
    from repertory.transport.redis_client import connect
    from repertory.transport.redis_copy import copy_run

    with ExitStack() as cleanup:
        if former:
            try:
                source = connect(former)
            except InputError:  # It may have moved to the new address, with its data.
                return f"The run's last Redis, at {former}, cannot be used, so nothing is copied."
        else:
            source = connect(cleanup.enter_context(own_server(folder, lock)), is_private=True)
        with source, connect(url, is_private=is_own) as target:
            is_copied = copy_run(source, target, folder.run_id)
    return f"Copied the replay buffer from {former or folder.location}" if is_copied else None


def _is_known(place: str) -> bool:
    return trust.is_trusted(trust.claim("redis", place))


def _note(folder: RunFolder) -> Path:
    return folder.path / "redis.json"


def _remembered(folder: RunFolder) -> str | None:
    try:
        return str(json.loads(_note(folder).read_bytes())["url"])
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{_note(folder)} is damaged. Remove it, and give --redis.") from None


def _without_password(url: str) -> str:
    scheme, _, rest = url.partition("://")
    rest, _, query = rest.partition("?")
    login, _, place = rest.rpartition("@") if not rest.startswith("/") else ("", "", rest)
    user = login.partition(":")[0]
    options = [(key, value) for key, value in parse_qsl(query) if "password" not in key.lower()]
    plain = f"{scheme}://{user}@{place}" if user else f"{scheme}://{place}"
    return f"{plain}?{urlencode(options)}" if options else plain
