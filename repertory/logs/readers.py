"""Reads the selected arrays of an `.npz`, HDF5 or Parquet file, unless they are too large."""

import importlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from repertory.config.schema import ReplayConfig
from repertory.errors import InputError
from repertory.experience.rows import Array
from repertory.logs.selection import Selection
from repertory.system.extras import require_extra

Select: TypeAlias = Callable[[Sequence[str]], Selection]


def read_npz(path: Path, select: Select, replay: ReplayConfig) -> dict[str, Array]:
    with np.load(path) as file:
        selection = select(file.files)
        members = [file.zip.getinfo(f"{name}.npy") for name in columns_in(selection)]
        require_room(replay, size=sum(member.file_size for member in members))
        return by_part(selection, file.__getitem__)


def read_hdf5(path: Path, select: Select, replay: ReplayConfig) -> dict[str, Array]:
    require_extra("hdf5", "An HDF5 file", "h5py")
    h5py = importlib.import_module("h5py")
    with h5py.File(path) as file:
        names: list[str] = []
        file.visit(names.append)
        selection = select([name for name in names if isinstance(file[name], h5py.Dataset)])
        require_room(replay, size=sum(file[name].nbytes for name in columns_in(selection)))
        return by_part(selection, lambda name: np.asarray(file[name][()]))


def read_parquet(path: Path, select: Select, replay: ReplayConfig) -> dict[str, Array]:
    require_extra("parquet", "A Parquet file", "pyarrow")
    with importlib.import_module("pyarrow.parquet").ParquetFile(path) as file:
        selection = select(file.schema_arrow.names)
        require_room(replay, rows=file.metadata.num_rows)
        table = file.read(columns_in(selection))
    require_room(replay, size=table.nbytes)
    return by_part(selection, lambda name: _from_arrow(name, table[name].combine_chunks()))


def require_room(replay: ReplayConfig, rows: int = 0, size: int = 0, is_all: bool = True) -> None:
    """Refuses a log that is too large. Without `is_all`, only its start has been counted."""
    for key, needed, budget in (("rows", rows, replay.rows), ("bytes", size, replay.bytes)):
        if needed > budget:
            count = f"{needed:,}" if is_all else f"at least {needed:,}"
            raise InputError(f"It has {count} {key}, and replay.{key} is {budget:,}. Raise that.")


def columns_in(selection: Selection) -> list[str]:
    return list(dict.fromkeys(name for names in selection.values() for name in names))


def by_part(selection: Selection, load: Callable[[str], Array]) -> dict[str, Array]:
    """Loads each part of a step. Several columns of one part stand side by side."""
    return {
        part: np.column_stack([load(name) for name in names]) if len(names) > 1 else load(names[0])
        for part, names in selection.items()
    }


def _from_arrow(name: str, values: Any) -> Array:
    """Converts a column to an array, with an axis for each level of its lists."""
    shape = [len(values)]
    while not values.null_count and hasattr(values, "value_lengths"):
        lengths = values.value_lengths().unique().to_pylist()
        if len(lengths) > 1:
            raise InputError(f"{name} has lists of {lengths[0]} and of {lengths[1]}. Pad them.")
        shape += lengths
        values = values.flatten()
    if values.null_count:
        row = values.is_null().index(True).as_py() // (len(values) // shape[0])
        raise InputError(f"{name} is empty at step {row}. Fill it in.")
    return np.asarray(values.to_numpy(zero_copy_only=False)).reshape(shape)
