"""A table of a replay service, as arrays by field."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from repertory.errors import InputError
from repertory.experience.layout import Layout
from repertory.experience.rows import STEP, Array, Rows
from repertory.transport.rpc import Client
from repertory.v1 import replay_pb2 as pb


class Table:
    """A table of a replay service, as `Replay.table` and `Replay.create_table` give it."""

    def __init__(self, client: Client, name: str) -> None:
        self._client = client
        self._stub = client.stub
        self._name = name
        self.spec = self._describe().spec
        """The `TableSpec`, which has the fields and the sizes."""
        self._layout = Layout(self.spec, slots=1)

    def insert(self, columns: Mapping[str, ArrayLike]) -> None:
        """Adds consecutive rows of one stream. Without `flags`, all but the last are steps."""
        dtype = self._layout.dtype
        given = {name: np.asarray(column) for name, column in columns.items()}
        count = max((len(column) for column in given.values() if column.ndim), default=0)
        given.setdefault("flags", np.where(np.arange(count) < count - 1, STEP, 0))
        if odd := given.keys() ^ set(dtype.names or ()):
            raise InputError(f"{min(odd)} must be both in the table's fields and in the columns.")
        rows = np.zeros(count, dtype)
        for name, column in given.items():
            if column.shape != (shape := rows[name].shape):
                raise InputError(f"{name} has shape {column.shape}, and must have {shape}.")
            rows[name] = column
            if dtype[name].base.kind != "f" and (rows[name] != column).any():
                raise InputError(f"{name} has numbers that {dtype[name].base} cannot hold.")
        request = pb.AppendRequest(table=self._name, rows=rows.tobytes())
        self._client.call(self._stub.Append, request)

    def sample(self, windows: int, *, seed: int | None = None) -> dict[str, Array]:
        """Draws windows uniformly, and returns each field as [windows, rows, ...]."""
        request = pb.SampleRequest(table=self._name, windows=windows, seed=seed)
        return _columns(self._layout.windows(self._client.call(self._stub.Sample, request).rows))

    def read(self) -> dict[str, Array]:
        """Returns all that it holds, oldest first, with each field as [segments, rows, ...]."""
        held, layout = self._describe(), self._layout
        parts = [np.empty((0, layout.segment_rows), layout.dtype)]
        position = held.start
        while position < held.end:
            request = pb.ReadBlocksRequest(table=self._name, start=position)
            page = self._client.call(self._stub.ReadBlocks, request)
            if not (rows := page.rows):
                break
            parts.append(layout.segments(rows))
            position = page.start + len(rows) // layout.block_bytes
        return _columns(np.concatenate(parts))

    def delete(self) -> None:
        """Deletes a table that `create_table` made, with all its rows."""
        self._client.call(self._stub.DeleteTable, pb.DeleteTableRequest(table=self._name))

    def _describe(self) -> pb.GetTableResponse:
        return self._client.call(self._stub.GetTable, pb.GetTableRequest(table=self._name))


def _columns(rows: Rows) -> dict[str, Array]:
    return {name: rows[name].copy() for name in rows.dtype.names or ()}
