"""Writes arrays as the `.npz` files that `numpy.load` reads."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from repertory.errors import InputError
from repertory.experience.rows import Array
from repertory.system.files import replacing, users_path
from repertory.system.outputs import RECORDING, Output, require_output

FORMAT = 1


def write_npz(path: Path, arrays: Mapping[str, Array]) -> None:
    """Writes a file that the user has named, and words any error for them."""
    with users_path(path):
        write_arrays(path, arrays)


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """Adds `format`. The file appears, or replaces an older one, only once it is whole."""
    with (
        replacing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        # Array by array, so that no second copy of them all is ever in memory.
        for name, array in {**arrays, "format": np.array(FORMAT)}.items():
            assert not array.dtype.hasobject, f"{name} holds Python objects"
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array)


def check_npz_path(path: Path, kind: Output = RECORDING) -> None:
    if path.suffix != ".npz":
        raise InputError(f"Cannot write {path}: it is to hold NumPy arrays. End its name in .npz.")
    require_output(path, kind)
