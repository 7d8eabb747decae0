"""Tables for clients: any run's, to read, and those that belong to no run, to fill too.

Nothing is kept between calls. Redis holds such a table as it does a run's, without a config.
"""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from copy import deepcopy

import numpy as np
import redis

from repertory.errors import InputError
from repertory.experience.layout import MAX_PAYLOAD_BYTES, SAFE_NAME, Layout
from repertory.experience.rows import is_step
from repertory.transport.refusals import Conflict, Malformed, Missing
from repertory.v1 import replay_pb2 as pb
from repertory.v1.experience_pb2 import SAMPLER_UNIFORM, Limiter, Report, TableSpec
from repertory.v1.run_pb2 import RunSpec
from repertory_replay.compressed_store import store_for
from repertory_replay.coordinator import Coordinator
from repertory_replay.run_record import claim_run, forget_run, stored_spec
from repertory_replay.samplers import Uniform
from repertory_replay.store import TableStore, refusing_if_full

_OWN = "table-"
_MAX_WINDOWS = 2**16
_PAGE_BYTES = 2 * 2**20


class ClientTables:
    def __init__(self, client: redis.Redis, coordinator: Coordinator) -> None:
        self._client = client
        self._coordinator = coordinator

    def create(self, request: pb.CreateTableRequest) -> pb.CreateTableResponse:
        given = request.spec
        if not SAFE_NAME.fullmatch(_OWN + given.name):
            raise Malformed("spec.name must be at most 58 letters, digits, _ and -")
        if given.compressed:
            raise Malformed("spec.compressed is only for the table of a run")
        table = _completed(given)
        layout = Layout(table, slots=1)
        try:
            layout.validate()
        except InputError as error:
            raise Malformed(f"spec: {str(error).replace('replay.', 'max_')}") from None
        spec = RunSpec(id=_OWN + table.name, slots=1, tables=[table])
        known = stored_spec(self._client, spec.id)
        if known is None:
            with closing(TableStore(self._client, spec.id, layout)) as store, refusing_if_full():
                store.clear()
                store.open()
                claim_run(self._client, spec, epoch=1)
        elif known != spec:
            raise Conflict(f"Table {table.name} exists with another spec. Delete it first.")
        return pb.CreateTableResponse()

    def delete(self, request: pb.DeleteTableRequest) -> pb.DeleteTableResponse:
        with self._opened(request.table, to_change=True) as (_, store):
            store.clear()
            forget_run(self._client, _OWN + request.table)
            return pb.DeleteTableResponse()

    def append(self, request: pb.AppendRequest) -> pb.AppendResponse:
        with self._opened(request.table, to_change=True) as (layout, store), refusing_if_full():
            blocks, steps = _cut(request.rows, layout)
            journal = store.journal()
            start = journal.held(layout).stop
            reports = [Report(position=start + i, steps=count) for i, count in enumerate(steps)]
            store.write(blocks, reports)
            end = start + len(reports)
            store.advance(range(journal.position, end), end, journal.steps + sum(steps))
            return pb.AppendResponse(blocks=len(reports))

    def describe(self, request: pb.GetTableRequest) -> pb.GetTableResponse:
        with self._opened(request.table) as (layout, store):
            held = store.journal().held(layout)
            return pb.GetTableResponse(spec=layout.spec, start=held.start, end=held.stop)

    def sample(self, request: pb.SampleRequest) -> pb.SampleResponse:
        with self._opened(request.table) as (layout, store):
            size = layout.window.rows * layout.dtype.itemsize
            most = min(_MAX_WINDOWS, MAX_PAYLOAD_BYTES // size)
            if not 0 < request.windows <= most:
                raise Malformed(f"windows is {request.windows}, and must be from 1 to {most}")
            spec = deepcopy(layout.spec)
            spec.fetch_windows = request.windows
            rng = np.random.default_rng(request.seed if request.HasField("seed") else None)
            held = store.journal().held(layout)
            sampler = Uniform(Layout(spec, layout.slots), store, rng)
            draw = sampler.draw(held) if held else None
            if draw is None:
                raise Conflict("The table holds no steps, or next to none. Add some first.")
            return pb.SampleResponse(rows=layout.plain(draw.rows))

    def read(self, request: pb.ReadBlocksRequest) -> pb.ReadBlocksResponse:
        with self._opened(request.table) as (layout, store):
            held = store.journal().held(layout)
            wanted = range(max(request.start, held.start), held.stop)
            wanted = wanted[: max(_PAGE_BYTES // layout.block_bytes, 1)]
            rows = store.blocks(np.array(wanted)) if wanted else b""
            return pb.ReadBlocksResponse(start=wanted.start, rows=layout.plain(rows))

    @contextmanager
    def _opened(self, name: str, to_change: bool = False) -> Iterator[tuple[Layout, TableStore]]:
        spec = self._coordinator.run.spec if self._coordinator.run and not name else None
        if SAFE_NAME.fullmatch(name):
            spec = stored_spec(self._client, _OWN + name) or stored_spec(self._client, name)
        if not (spec and spec.tables):
            cause = f"there is none called {name!r:.80}" if name else "no open run has one"
            raise Missing(f"table: {cause}.")
        if to_change and spec.id != _OWN + name:
            raise Conflict("table: this one is a run's, which only its actors fill.")
        layout = Layout(spec.tables[0], spec.slots)
        with closing(store_for(self._client, spec.id, layout)) as store:
            yield layout, store


def _completed(given: TableSpec) -> TableSpec:
    """Fills in the rest of a valid spec. Its limiter is never asked."""
    spec = deepcopy(given)
    spec.block_streams, spec.fetch_windows, spec.sampler = 1, 1, SAMPLER_UNIFORM
    spec.limiter.CopyFrom(Limiter(ratio=1, band=spec.window.length + spec.block_length))
    return spec


def _cut(data: bytes, layout: Layout) -> tuple[bytes, list[int]]:
    """Cuts rows into overlapping blocks. Returns them back to back, and the steps in each."""
    size, length, history = layout.dtype.itemsize, layout.block_rows, layout.window.history
    count, rest = divmod(len(data), size)
    if rest or not count:
        raise Malformed(f"rows has {len(data)} bytes, which is no whole number of rows of {size}")
    blocks = math.ceil(count / length)
    most = min(layout.capacity_blocks, MAX_PAYLOAD_BYTES // layout.block_bytes)
    if blocks > most:
        raise Malformed(f"rows has {count:,} rows, and a request may have {most * length:,}")
    if name := layout.non_finite_field(data):
        raise Malformed(f"rows has a number in {name} that is not finite")
    padded = np.zeros(blocks * length + layout.window.overlap, layout.dtype)
    padded[history : history + count] = np.frombuffer(data, layout.dtype)
    segments = padded[length * np.arange(blocks)[:, None] + np.arange(layout.segment_rows)]
    return segments.tobytes(), is_step(segments["flags"][:, layout.new_rows]).sum(1).tolist()
