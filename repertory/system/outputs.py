"""The kinds of file that users ask for. Each replaces only an earlier one of its own kind."""

import os
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from repertory.errors import InputError
from repertory.system.files import require_writable, users_path

PLOT_MARK = "Drawn by repertory plot"
REPORT_MARK = "Written by repertory report"
VIDEO_MARK = "Filmed by repertory evaluate"

_END_BYTES = 2**18
"""Pictures and videos keep their metadata this close to their start or their end."""
_A_RUNS_OWN = ("code", "data", "queue.npz")
"""These parts of a run hold files that look like outputs."""


@dataclass(frozen=True)
class Output:
    name: str
    recognises: Callable[[Path], bool]


def require_output(path: Path, kind: Output, flag: str = "path") -> None:
    """Refuses a path before the work whose result is to go there."""
    with users_path(path, flag):
        if path.exists() and not _may_replace(path, kind):
            raise InputError(
                f"{path} exists, and is no {kind.name}, so it is left as it is. "
                f"Choose another {flag}, or remove that file."
            )
    require_writable(path, flag)


def _may_replace(path: Path, kind: Output) -> bool:
    if not path.is_file():
        return False
    place = path.resolve()
    runs = [folder for folder in place.parents if (folder / "run.json").is_file()]
    if any(place.is_relative_to(run / name) for run in runs for name in _A_RUNS_OWN):
        return False
    if not path.stat().st_size:  # As `mktemp` leaves it. A run's log may be empty too.
        return not runs
    return kind.recognises(path)


def marked(mark: str) -> Callable[[Path], bool]:
    """Recognises a file that has these words in its metadata."""

    def has_mark(path: Path) -> bool:
        with path.open("rb") as file:
            start = file.read(_END_BYTES)
            file.seek(max(file.seek(0, os.SEEK_END) - _END_BYTES, 0))
            return mark.encode() in start + file.read()

    return has_mark


def _is_weights_json(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(256)
    return bool(re.match(rb'\{"format": \d+, "algorithm": ', start))


def with_arrays(*names: str, without: str = "") -> Callable[[Path], bool]:
    def has_arrays(path: Path) -> bool:
        try:
            with zipfile.ZipFile(path) as archive:
                found = {name.removesuffix(".npy") for name in archive.namelist()}
        except zipfile.BadZipFile:
            return False
        return found >= {"format", "spaces", *names} and without not in found

    return has_arrays


WEIGHTS_JSON = Output("export of weights as JSON", _is_weights_json)
PLOT = Output("picture from `repertory plot`", marked(PLOT_MARK))
REPORT = Output("page from `repertory report`", marked(REPORT_MARK))
VIDEO = Output("video from `repertory evaluate`", marked(VIDEO_MARK))
RECORDING = Output("recording from `repertory evaluate`", with_arrays("episodes/seed"))
DUMP = Output("file from `repertory dump`", with_arrays("new_rows"))
