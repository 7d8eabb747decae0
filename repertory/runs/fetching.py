"""Reads what is at a URL, through a local copy of the files that are needed."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from repertory.errors import InputError, RepertoryError
from repertory.runs import lease, pieces
from repertory.runs.folder import RunFolder
from repertory.runs.store import Store, StoreError, is_partial
from repertory.system.urls import Location, url_in

RUN_FILES = ("run.json", "config.yaml", "summary.json", lease.NAME)
CODE_FILES = ("code/**", "versions.json")
"""The files that a run's checkpoints are loaded with."""


@contextmanager
def fetched(location: Location, *patterns: str) -> Iterator[Path]:
    """Gives a local path as it is, and for a URL a copy of its file or of the runs under it.

    Of each run it has the `RUN_FILES`, and those whose paths end in a match of the `patterns`.
    With a checkpoint come the `CODE_FILES`.
    """
    if not (url := url_in(location)):
        yield Path(location)
        return
    store = Store(url)
    if not (names := store.names()):
        raise InputError(f"There is nothing at {url}. Check its spelling.")
    inside = ""
    if names == ["."] and (around := _run_around(url)):
        store, names, inside = around
        patterns = (inside,)
    if any(pattern.endswith(".safetensors") for pattern in patterns):
        patterns += CODE_FILES
    with (
        tempfile.TemporaryDirectory(prefix="repertory-") as scratch,
        standing_for(store.url, copy := place_for(store.url, scratch)),
    ):
        download(store, names, copy, {*RUN_FILES, *patterns})
        yield copy / inside


def _run_around(url: str) -> tuple[Store, list[str], str] | None:
    """For a checkpoint within a run, returns the run's store and names, and its name there."""
    if match := re.fullmatch(r"(.+://.+)/(checkpoints/[^/]+\.safetensors)", url):
        with suppress(StoreError):  # The user may have been given that one file alone.
            store = Store(match[1])
            if store.read("run.json"):
                return store, store.names(), match[2]
    return None


def checkpoint_files(name: str | None) -> list[str]:
    """Returns patterns for the named checkpoint, or for those that could be the default."""
    names = [name] if name else ["best", "latest", "previous"]
    return [f"checkpoints/{each}.safetensors" for each in names]


def place_for(url: str, scratch: str) -> Path:
    return Path(scratch).resolve() / (PurePosixPath(url).name.strip(".") or "run")


def download(store: Store, names: Collection[str], copy: Path, patterns: Collection[str]) -> None:
    """Downloads the matching files. A pattern like `code/**` matches that folder of a run."""
    pieces_of = defaultdict(list)
    for piece in names:
        pieces_of[pieces.file_of(piece)].append(piece)
    files = [PurePosixPath(name) for name in pieces_of[None] if not is_partial(name)]
    runs = [name.parent for name in files if name.name == "run.json"]
    folders = [pattern.removesuffix("/**") for pattern in patterns if pattern.endswith("/**")]
    trees = {run / folder for run in runs for folder in folders}
    endings = [pattern for pattern in patterns if not pattern.endswith("/**")]
    for name in files:
        if not name.parts or any(map(name.match, endings)) or trees.intersection(name.parents):
            store.download(str(name), copy / name)
            if str(name) in pieces_of and (copy / name).exists():
                pieces.complete(store, str(name), copy / name, pieces_of[str(name)])
    for run in runs:
        RunFolder(copy / run).stand_for("/".join([store.url, *run.parts]))


@contextmanager
def standing_for(url: str, copy: Path) -> Iterator[None]:
    """Makes errors name the URL in place of its copy."""
    try:
        yield
    except RepertoryError as error:
        raise type(error)(str(error).replace(str(copy), url)) from None
