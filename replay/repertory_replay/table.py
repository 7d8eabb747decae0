"""A table: a log of blocks, a sampler over it, and a limiter between the two.

This one is balanced: slot s writes its block of round r at position r * slots + s. Only the
unbroken start of the log pays for fetches or is sampled, so what the learner sees, and how stale it
can be, does not depend on which actor is fastest. arrival.py has the table that waits for nobody.
"""

import logging
import math
import time
import zlib
from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from repertory.experience.compression import checked_rows, compressed
from repertory.experience.layout import ROUNDS_AHEAD, Layout
from repertory.experience.reports import check_report
from repertory.experience.rows import Array, is_step
from repertory.transport.refusals import Malformed
from repertory.v1.experience_pb2 import Block, Report
from repertory.v1.replay_pb2 import Fetch
from repertory_replay.limiter import Limiter
from repertory_replay.samplers import Draw, Fifo, Prioritized, Uniform
from repertory_replay.shares import Shares
from repertory_replay.store import Journal, TableStore

log = logging.getLogger(__name__)

PREFETCH = 2


class _InFlight(NamedTuple):
    until: int
    cost: int
    keys: Array | None


class ReplayTable:
    """A table for one epoch. All that it holds in memory is rebuilt from the store.

    Positions in the log, from low to high: `acknowledged` by the learner, `_delivered` to it,
    `committed` without a gap, and `_end`, past the highest block.
    """

    def __init__(
        self, layout: Layout, store: TableStore, next_report: int, seed: int, lockstep: bool = False
    ) -> None:
        self.layout = layout
        self._store = store
        self._lockstep = lockstep
        self._sampler: Fifo | Uniform | Prioritized
        self._shares = Shares(layout)
        self.is_draining = False
        """Actors get no more credit, and hand in their last steps."""
        self.has_ended_fetches = False
        self._left: dict[int, bytes] = {}
        """A draining queue's blocks, by position. They may be more than its ring holds."""
        self.dropped_blocks = 0
        journal = store.open()
        if layout.is_queue:
            self.dropped_blocks = sum(position >= next_report for position in journal.reports)
            store.clear()
            journal = Journal(0, 0, {})
            self._sampler = Fifo(layout, store)
        else:
            kind = Prioritized if layout.is_prioritized else Uniform
            self._sampler = kind(layout, store, np.random.default_rng(seed))

        self._reports = journal.reports
        self.acknowledged_steps = journal.steps
        self.acknowledged = journal.position
        self.committed, self._end = journal.committed, journal.end
        self._forget(min(next_report, self.committed))
        self._delivered = self.acknowledged
        self._in_flight: deque[_InFlight] = deque()
        self._has_sent_rows = False

        # Unless a clean stop has said otherwise, the learner has trained on all that it heard of.
        spec = layout.spec.limiter
        trained = self.acknowledged_steps if journal.trained is None else journal.trained
        owed = self._committed_steps - max(trained, spec.warmup_steps)
        self.limiter = Limiter(spec.ratio, spec.band, balance=spec.ratio * owed)
        self._granted = self._announced = 0

    @property
    def credit(self) -> int:
        """The round before which all slots may collect."""
        return self._horizon() // self.layout.slots

    def credit_of(self, slot: int) -> int:
        """Returns the sequence number before which the slot may collect blocks."""
        return math.ceil((self._horizon() - slot) / self.layout.slots)

    def _horizon(self) -> int:
        """Returns the position before which blocks have credit. It never falls."""
        turn = self.layout.turn_blocks
        room = self.limiter.room(self.layout.block_rows)
        turns = min((self.committed + room) // turn, self.committed // turn + ROUNDS_AHEAD)
        if self._lockstep:
            turns = 0 if self._is_learners_turn else self.committed // turn + 1
        if not self.is_draining:
            self._granted = max(self._granted, turns * turn)
        return self._granted

    @property
    def slowest_slot(self) -> int:
        return self.committed % self.layout.slots

    def newly_credited(self) -> Iterable[int]:
        """Returns the slots whose credit has risen since the last call."""
        before, self._announced = self._announced, self._horizon()
        return {position % self.layout.slots for position in range(before, self._announced)}

    @property
    def stored_blocks(self) -> int:
        if self.layout.is_queue:
            return len(self._reports)
        return self._end - self._store.oldest(self._end)

    @property
    def usage(self) -> tuple[int, int]:
        """The bytes of the stored blocks, and how many blocks there is room for."""
        return self._store.usage(self.stored_blocks)

    def steps_from(self, position: int | None) -> int:
        """Counts the steps from this position on, or with None all that were ever stored."""
        if position is None:
            return self.acknowledged_steps + self.steps_from(0)
        return sum(report.steps for at, report in self._reports.items() if at >= position)

    @property
    def _committed_steps(self) -> int:
        unread = range(self.acknowledged, self.committed)
        return self.acknowledged_steps + sum(self._reports[position].steps for position in unread)

    @property
    def learner_has_work(self) -> bool:
        return bool(self._in_flight) or self.limiter.covers(self.layout.fetch_rows)

    @property
    def owed_fetches(self) -> int:
        """Those that a buffer's steps have paid for, beyond the ones that it has sent."""
        fetches = self.limiter.fetches(self.layout.fetch_rows)
        sent = sum(bool(fetch.cost) for fetch in self._in_flight)
        return 0 if self.layout.is_queue else max(fetches - sent, 0)

    @property
    def _is_learners_turn(self) -> bool:
        """In lockstep, whether a round is complete and the learner has yet to train on it."""
        if self.committed % self.layout.slots or self.committed < self._granted:
            return False
        return self.learner_has_work or self._has_warmup_reports

    @property
    def _has_warmup_reports(self) -> bool:
        return self.limiter.balance < 0 and self._delivered < self.committed

    def next_sequence(self, slot: int) -> int:
        slots = self.layout.slots
        position = self.committed + (slot - self.committed) % slots
        while position in self._reports:
            position += slots
        return position // slots

    def insert(self, blocks: Sequence[Block], is_final: bool = False) -> int:
        """Stores all of these blocks or none, and returns the number of steps in them."""
        expected: dict[int, int] = {}
        for block in blocks:
            credit = self._final_credit(block.slot) if is_final else self.credit_of(block.slot)
            sequence = expected.get(block.slot) or self.next_sequence(block.slot)
            if block.sequence != sequence or sequence >= credit:
                raise Malformed(
                    f"sequence is {block.sequence}, but slot {block.slot} is at {sequence} and has "
                    f"credit for rounds below {credit}"
                )
            expected[block.slot] = sequence + 1
        rows, steps = self._checked_rows(blocks)
        reports = list(map(self._report, blocks, steps, self._positions(blocks)))
        frames = [frame for block in blocks for frame in block.compressed_rows]
        weights = self._shares.weights(blocks, time.monotonic())
        self._write(rows, reports, weights, frames)
        if log.isEnabledFor(logging.DEBUG):
            for block, report in zip(blocks, reports, strict=True):
                place = (report.epoch, report.position, zlib.crc32(block.rows))
                log.debug("PLACED epoch %d position %d crc %d", *place)
        return sum(steps)

    def fetch(self) -> Fetch | None:
        """Returns the learner's next fetch, or None if it has to wait."""
        if len(self._in_flight) == PREFETCH or self.has_ended_fetches:
            return None
        if self._lockstep and (self._in_flight or not self._is_learners_turn):
            return None
        layout = self.layout
        cost, until = layout.fetch_rows, self.committed
        draw: Draw | None = None
        if self.limiter.covers(cost + sum(sent.cost for sent in self._in_flight)):
            if layout.is_queue:
                until = self._delivered + cost // layout.block_rows
                oldest = self._delivered
            else:
                oldest = self._store.oldest(self._end)
            draw = self._sampler.draw(range(oldest, until))
        elif self._has_warmup_reports:
            draw, cost = Draw(b""), 0  # The learner only counts.
        if draw is None:
            return None
        reports = [self._reports[position] for position in range(self._delivered, until)]
        self._delivered = until
        self._has_sent_rows |= bool(cost)
        self._in_flight.append(_InFlight(until, cost, draw.keys))
        return Fetch(
            rows=draw.rows,
            reports=reports,
            probabilities=draw.probabilities,
            weights=draw.weights,
            owed_fetches=self.owed_fetches,
        )

    def spare_draw(self) -> Draw | None:
        """Draws outside the limiter, from the blocks that the learner has been told of."""
        if self.layout.is_queue or self._lockstep or self.is_draining or not self._has_sent_rows:
            return None
        told = range(self._store.oldest(self._end), self._delivered)
        return self._sampler.draw(told) if told else None

    def reprioritize(self, keys: Array | None, priorities: bytes) -> None:
        if priorities:
            if keys is None or not isinstance(self._sampler, Prioritized):
                raise Malformed("priorities is set, but the fetch was not prioritised")
            self._sampler.reprioritize(keys, priorities)

    def acknowledge(self, priorities: bytes = b"") -> None:
        if not self._in_flight:
            raise Malformed("acknowledge is set, but no fetch is outstanding")
        until, cost, keys = self._in_flight[0]
        self.reprioritize(keys, priorities)
        self._in_flight.popleft()
        self.limiter.spend(cost)
        self._forget(until)

    def start_draining(self, ends_fetches: bool = True) -> None:
        """Ends collecting for this epoch, and lets actors send their last blocks.

        A queue's fetches always end with it.
        """
        self._horizon()  # Blocks that have their credit keep it.
        self.has_ended_fetches |= ends_fetches or self.layout.is_queue
        if self.layout.is_queue and not self.is_draining:
            for position in self._reports:
                self._left[position] = self.layout.plain(self._store.blocks(np.array([position])))
        self.is_draining = True

    def leftovers(self) -> list[Fetch]:
        """Ends the drain. A queue gives up its blocks, and a buffer notes the updates owed."""
        if self.layout.is_queue:
            self._store.clear()
            left = sorted(self._left.items())
            return [Fetch(rows=rows, reports=[self._reports[position]]) for position, rows in left]
        self._fill_gaps()
        owed = math.floor(self.limiter.balance / self.limiter.ratio)
        self._store.note_trained(self._committed_steps - max(owed, 0))
        reports = [self._reports[p] for p in range(self.acknowledged, self.committed)]
        return [Fetch(reports=reports)] if reports else []

    def clear(self) -> None:
        self._store.clear()

    def _final_credit(self, slot: int) -> float:
        """Returns the credit for last blocks, which only must not overwrite any that must stay."""
        layout = self.layout
        if layout.is_queue:
            return math.inf if self.is_draining else self.credit_of(slot)
        if layout.spec.in_arrival_order:
            return math.inf
        return (self.committed + layout.capacity_blocks) // layout.slots

    def _write(
        self, rows: bytes, reports: Sequence[Report], weights: Array, frames: Sequence[bytes]
    ) -> None:
        layout, positions = self.layout, [report.position for report in reports]
        if layout.is_queue and self.is_draining:
            size = layout.block_bytes
            self._left |= {p: rows[i * size : (i + 1) * size] for i, p in enumerate(positions)}
        else:
            self._store.write_weights(positions, weights)
            self._store.write(rows, reports, frames)
        self._reports.update(zip(positions, reports, strict=True))
        self._end = max(self._end, max(positions) + 1)
        while (next_in_line := self._reports.get(self.committed)) is not None:
            steps = layout.block_rows if layout.is_queue else next_in_line.steps
            self.limiter.earn(steps, next_in_line.corrected_steps)
            self.committed += 1

    def _fill_gaps(self) -> None:
        """Fills the log's gaps with padding, so that the blocks after them can be read."""
        layout = self.layout
        padding = bytes(layout.block_bytes)
        frames = compressed(padding, layout.dtype.itemsize) if layout.spec.compressed else []
        ones = np.ones((1, layout.spec.block_streams), np.float32)
        while self.committed < self._end:
            self._write(padding, [Report(position=self.committed)], ones, frames)

    def _positions(self, blocks: Sequence[Block]) -> Iterable[int]:
        return (block.sequence * self.layout.slots + block.slot for block in blocks)

    def _forget(self, until: int) -> None:
        if read := range(self.acknowledged, until):
            self.acknowledged_steps += sum(self._reports.pop(p).steps for p in read)
            self.acknowledged = until
            self._store.advance(read, until, self.acknowledged_steps)

    def _checked_rows(self, blocks: Sequence[Block]) -> tuple[bytes, list[int]]:
        """Returns the blocks' rows back to back, and the number of steps in each block."""
        layout, parts = self.layout, list(map(self._plain_rows, blocks))
        for part in parts:
            if len(part) != layout.block_bytes:
                raise Malformed(f"rows has {len(part)} bytes, but a block has {layout.block_bytes}")
        rows = b"".join(parts)
        if name := layout.non_finite_field(rows):
            raise Malformed(f"rows has a number in {name} that is not finite")
        segments = layout.segments(rows)
        steps = is_step(segments["flags"][:, layout.new_rows]).reshape(len(parts), -1).sum(axis=1)
        return rows, steps.tolist()

    def _plain_rows(self, block: Block) -> bytes:
        layout, frames = self.layout, block.compressed_rows
        if not layout.spec.compressed:
            if frames:
                raise Malformed("compressed_rows needs a compressed table. Send rows instead")
            return block.rows
        if block.rows:
            raise Malformed("rows is set, but the table is compressed. Send compressed_rows")
        count = layout.block_bytes // layout.dtype.itemsize
        if len(frames) != count:
            raise Malformed(f"compressed_rows has {len(frames)} frames, for {count} rows")
        try:
            return checked_rows(frames, layout.dtype.itemsize)
        except ValueError as error:
            raise Malformed(f"compressed_rows {error}") from None

    def _report(self, block: Block, steps: int, position: int) -> Report:
        try:
            check_report(block.report, self.layout, steps)
        except ValueError as error:
            raise Malformed(f"report.{error}") from None
        report = Report()
        report.CopyFrom(block.report)  # A mere reference would keep the whole request in memory.
        report.position, report.epoch, report.steps = position, block.epoch, steps
        return report
