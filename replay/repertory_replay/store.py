"""How a run is kept in Redis. docs/formats.md lists the keys.

Calls block. Redis serves one command at a time anyway, and so each change to a table is whole
before the next begins, without locks.
"""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import redis

from repertory.layout import Layout
from repertory.rows import Array
from repertory.v1.experience_pb2 import Report
from repertory.v1.run_pb2 import RunSpec
from repertory_replay import metrics
from repertory_replay.errors import Conflict, NoRoom

FORMAT = 1

# ARGV[1] holds a (page, offset) pair for each range, and ARGV[2] is the length of them all.
_GATHER = """
local index, last, ranges = ARGV[1], tonumber(ARGV[2]) - 1, {}
local call, unpack, format = redis.call, struct.unpack, string.format
for i = 1, #index / 8 do
    local page, offset = unpack('<I4I4', index, 8 * i - 7)
    ranges[i] = call('GETRANGE', KEYS[page], format('%d', offset), format('%d', offset + last))
end
return table.concat(ranges)
"""


class DataLost(redis.RedisError):
    """Redis no longer has what it acknowledged."""


@dataclass(frozen=True)
class Journal:
    """The reports that the learner has yet to acknowledge, and the sum of all before them."""

    position: int
    steps: int
    reports: dict[int, Report]


def claim_run(client: redis.Redis, spec: RunSpec, epoch: int, learner_id: str) -> None:
    """Records the new epoch, unless another learner has got there first."""
    key = _prefix(spec.id) + "run"
    stored_format, stored_epoch, stored_learner = _hmget(client, key, "format", "epoch", "learner")
    if stored_format is not None and int(stored_format) != FORMAT:
        raise Conflict(
            f"Redis holds run {spec.id} in format {int(stored_format)}, and this release reads "
            f"format {FORMAT}. Upgrade Repertory."
        )
    reached = int(stored_epoch or 0)
    if epoch < reached or (epoch == reached and stored_learner != learner_id.encode()):
        raise Conflict(
            f"Another learner has taken run {spec.id} to epoch {reached}, so this one, at epoch "
            f"{epoch}, is out of date. Resume from that learner's folder, or use another Redis."
        )
    client.hset(
        key,
        mapping={
            "format": FORMAT,
            "epoch": epoch,
            "learner": learner_id,
            "spec": spec.SerializeToString(),
        },
    )


class TableStore:
    """A ring of blocks, packed into pages that are allocated once and overwritten in place."""

    def __init__(self, client: redis.Redis, run_id: str, layout: Layout) -> None:
        self._client = client
        self._layout = layout
        prefix = f"{_prefix(run_id)}{layout.spec.name}:"
        self._state = prefix + "state"
        self._reports = prefix + "reports"
        pages = math.ceil(layout.capacity_blocks / layout.page_blocks)
        self._pages = [f"{prefix}page:{page}".encode() for page in range(pages)]
        self._allocated: set[int] = set()
        self._gather = client.register_script(_GATHER)

    def open(self) -> Journal:
        layout = self._layout
        geometry = (
            f"{layout.dtype.descr} slots={layout.slots} streams={layout.spec.block_streams} "
            f"rows={layout.segment_rows} page={layout.page_blocks} ring={layout.capacity_blocks}"
        ).encode()
        stored, position, steps = _hmget(self._client, self._state, "geometry", "position", "steps")
        if stored not in (None, geometry) and not layout.is_queue:
            raise Conflict(
                f"Redis holds this run's table as {stored!r}, which does not match {geometry!r}. "
                "Restore the run's config, or use an empty Redis."
            )
        if stored is None:
            self._check_room()
        self._client.hset(self._state, "geometry", geometry)
        encoded: list[bytes] = self._client.hvals(self._reports)  # type: ignore[assignment]
        reports = {report.position: report for report in map(Report.FromString, encoded)}
        return Journal(int(position or 0), int(steps or 0), reports)

    def write(self, blocks: Sequence[tuple[bytes, Report]]) -> None:
        """Stores blocks. One counts as stored once its report is, so the reports go last."""
        layout = self._layout
        pipeline = self._client.pipeline(transaction=False)
        for rows, report in blocks:
            page, index = divmod(report.position % layout.capacity_blocks, layout.page_blocks)
            if page not in self._allocated:
                # Writing one byte past the last block sizes the page exactly. A string that
                # grows bit by bit would be given up to twice the room.
                held = min(layout.page_blocks, layout.capacity_blocks - page * layout.page_blocks)
                pipeline.setrange(self._pages[page], held * layout.block_bytes, b"\0")
                self._allocated.add(page)
            pipeline.setrange(self._pages[page], index * layout.block_bytes, rows)
        pipeline.hset(self._reports, mapping={r.position: r.SerializeToString() for _, r in blocks})
        with _waiting():
            pipeline.execute()

    def gather(self, positions: Array, offsets: Array | int, length: int) -> bytes:
        """Reads `length` bytes from each block, from its offset on, in one call."""
        layout = self._layout
        page, index = np.divmod(positions % layout.capacity_blocks, layout.page_blocks)
        pages, key_number = np.unique(page, return_inverse=True)
        pairs = np.stack([key_number + 1, index * layout.block_bytes + offsets], axis=1)
        keys = [self._pages[page] for page in pages.tolist()]
        with _waiting():
            data: bytes = self._gather(keys, [pairs.astype("<u4").tobytes(), length])
        if len(data) != len(positions) * length:
            raise DataLost("pages of the table are gone")
        return data

    def advance(self, read: Iterable[int], position: int, steps: int) -> None:
        """Deletes the reports that have been read, and records where the journal now starts."""
        pipeline = self._client.pipeline(transaction=True)
        pipeline.hdel(self._reports, *map(str, read))
        pipeline.hset(self._state, mapping={"position": position, "steps": steps})
        with _waiting():
            pipeline.execute()

    def clear(self) -> None:
        self._client.unlink(self._state, self._reports, *self._pages)
        self._allocated.clear()

    def _check_room(self) -> None:
        memory: dict[str, int] = self._client.info("memory")
        policy = str(memory.get("maxmemory_policy"))
        if memory.get("maxmemory") and policy.startswith("allkeys"):
            raise NoRoom(
                f"This Redis may evict experience (maxmemory-policy is {policy}). "
                "Set the policy to noeviction."
            )
        limit = memory.get("maxmemory") or memory.get("total_system_memory")
        needed = self._layout.bytes_for(self._layout.capacity_blocks)
        if limit and needed > (free := limit - memory["used_memory"]):
            raise NoRoom(
                f"The table needs {needed:,} bytes when full, and Redis has {free:,} left. "
                "Lower replay.rows or replay.bytes, or give Redis more memory."
            )


@contextmanager
def _waiting() -> Iterator[None]:
    started = time.monotonic()
    yield
    metrics.REDIS_WAIT.inc(time.monotonic() - started)


def _prefix(run_id: str) -> str:
    return f"repertory:{{{run_id}}}:"


def _hmget(client: redis.Redis, key: str, *fields: str) -> list[bytes | None]:
    return client.hmget(key, list(fields))  # type: ignore[return-value]
