"""Writes arrays as the `.npz` files that `numpy.load` reads."""

import errno
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from repertory.errors import InputError
from repertory.experience.rows import Array

FORMAT = 1


def write_npz(path: Path, arrays: Mapping[str, Array]) -> None:
    """Adds `format`. The file appears, or replaces an older one, only once it is whole."""
    with _partial(path) as partial:
        with partial.open("wb") as file:
            # Array by array, so that no second copy of them all is ever in memory.
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                for name, array in {**arrays, "format": np.array(FORMAT)}.items():
                    assert not array.dtype.hasobject, f"{name} holds Python objects"
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, array)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


def require_writable(path: Path) -> None:
    """Refuses a path before the work whose result is to go there."""
    if path.suffix != ".npz":
        raise InputError(f"Cannot write {path}: it is to hold NumPy arrays. End its name in .npz.")
    with _partial(path):
        pass


@contextmanager
def _partial(path: Path) -> Iterator[Path]:
    try:
        if path.is_dir():
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        partial = path.with_name(f".{path.name}.partial")
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
        try:
            yield partial
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
