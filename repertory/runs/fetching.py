"""Reads what is at a URL, through a local copy of the files that are needed."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from repertory.errors import InputError, RepertoryError
from repertory.runs import lease
from repertory.runs.folder import RunFolder
from repertory.runs.store import Store
from repertory.system.urls import Location, url_in

RUN_FILES = ("run.json", "config.yaml", "summary.json", lease.NAME)


@contextmanager
def fetched(location: Location, *patterns: str) -> Iterator[Path]:
    """A local path as it is, or else a copy: of a file, or of the runs in or under a folder.

    Of each run it has the `RUN_FILES`, and those whose paths end in a match of the `patterns`.
    """
    if not (url := url_in(location)):
        yield Path(location)
        return
    store = Store(url)
    if not (names := store.names()):
        raise InputError(f"There is nothing at {url}. Check its spelling.")
    with (
        tempfile.TemporaryDirectory(prefix="repertory-") as scratch,
        standing_for(url, copy := place_for(url, scratch)),
    ):
        download(store, names, copy, {*RUN_FILES, *patterns})
        yield copy


def checkpoint_files(name: str | None) -> list[str]:
    """Patterns for the checkpoint of that name, or for those among which the default is."""
    names = [name] if name else ["best", "latest", "previous"]
    return [f"checkpoints/{each}.safetensors" for each in names]


def place_for(url: str, scratch: str) -> Path:
    return Path(scratch).resolve() / (PurePosixPath(url).name.strip(".") or "run")


def download(store: Store, names: Collection[str], copy: Path, patterns: Collection[str]) -> None:
    for name in map(PurePosixPath, names):
        if not name.parts or any(map(name.match, patterns)):
            store.download(str(name), copy / name)
        if name.name == "run.json":
            RunFolder(copy / name.parent).stand_for("/".join([store.url, *name.parent.parts]))


@contextmanager
def standing_for(url: str, copy: Path) -> Iterator[None]:
    """Errors name the URL in place of its copy."""
    try:
        yield
    except RepertoryError as error:
        raise type(error)(str(error).replace(str(copy), url)) from None
