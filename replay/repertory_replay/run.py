"""One open epoch of a run."""

import asyncio
import time
import zlib

import redis

from repertory.errors import InputError
from repertory.experience.layout import SAFE_NAME, Layout
from repertory.service.hops import AnsweredHop
from repertory.transport.refusals import Conflict, Malformed, Refusal, Unavailable
from repertory.v1 import replay_pb2 as pb
from repertory.v1.experience_pb2 import Block
from repertory.v1.run_pb2 import OUTCOME_INTERRUPTED, OUTCOME_UNSPECIFIED, Epoch, Progress, RunSpec
from repertory_replay import metrics
from repertory_replay.arrival import ArrivalTable
from repertory_replay.commands import Commands
from repertory_replay.compressed_store import store_for
from repertory_replay.run_record import claim_run, stored_spec
from repertory_replay.sessions import Sessions
from repertory_replay.shelf import Shelf
from repertory_replay.slots import Slots
from repertory_replay.spare import SpareFetches
from repertory_replay.step_count import StepCount
from repertory_replay.table import ReplayTable

_MAX_SLOTS = 2**16


class ActiveRun:
    def __init__(
        self, client: redis.Redis, request: pb.OpenRunRequest, layout: Layout | None
    ) -> None:
        self.spec = request.spec
        layout = layout and _with_stored_capacity(client, self.spec, layout)
        self.epoch = Epoch(run_id=self.spec.id, number=request.epoch)
        claim_run(client, self.spec, request.epoch)
        lockstep = self.spec.HasField("lockstep_seed")
        name = self.spec.lockstep_seed if lockstep else self.spec.id
        seed = zlib.crc32(f"{name} {request.epoch}".encode())
        self.table: ReplayTable | None = None
        self.sessions = Sessions({})
        if layout:
            store = store_for(client, self.spec.id, layout)
            if layout.spec.in_arrival_order:
                self.table = ArrivalTable(layout, store, request.next_report, seed)
            else:
                self.table = ReplayTable(layout, store, request.next_report, seed, lockstep)
            self.sessions = Sessions(store.sessions())
            metrics.BLOCKS.labels("flushed").inc(self.table.dropped_blocks)
        self.slots = Slots(self.spec.slots, request.epoch, recalls=not lockstep)
        self.shelf, self.attributes = Shelf(request), request.attributes
        self.max_lag = _max_lag(self.spec, layout)
        self.progress: Progress | None = None
        self.outcome = OUTCOME_UNSPECIFIED
        self.failure = ""
        self.inserted_blocks = 0
        self.steps_taken = StepCount(request.env_steps)
        self.fetches = AnsweredHop("fetch")
        self.last_movement = time.monotonic()
        self.has_learner = False
        self.learner_wake = asyncio.Event()
        self.spare: SpareFetches | None = None
        if self.table and request.takes_spare_fetches:
            self.spare = SpareFetches(self.table, self.learner_wake.set)
        self.commands = Commands()
        self.ended_by: Refusal | None = None
        self.owes_leftovers = False
        self._had_learner = self._was_drained = False

    @property
    def is_draining(self) -> bool:
        return bool(self.table and self.table.is_draining)

    def credit_of(self, slot: int) -> int:
        return 0 if self.outcome else self._table().credit_of(slot)

    def next_sequence(self, slot: int) -> int:
        return self._table().next_sequence(slot)

    def attach_learner(self) -> None:
        if self._had_learner:
            raise Conflict("This epoch has had its Learn call. Open a new epoch.")
        self.has_learner = self._had_learner = True

    def detach_learner(self) -> None:
        self.has_learner = False
        self.commands.abandon()

    async def ask_learner(self, order: pb.Order.ValueType, values: str = "") -> pb.Saved:
        if self.outcome:
            raise Conflict("The run has stopped.")
        if self.spec.first_slot:
            raise Conflict("This is not the run's first shard. Ask that one.")
        if not self.has_learner:
            raise Unavailable("The learner is not connected.")
        self.learner_wake.set()
        return await self.commands.place(pb.LearnResponse(order=order, values=values))

    def insert(self, request: pb.InsertRequest) -> list[pb.Receipt.ValueType]:
        ours = request.run_id == self.spec.id and not self.outcome
        receipts = [self._receipt(block) if ours else pb.RECEIPT_STALE for block in request.blocks]
        pairs = zip(request.blocks, receipts, strict=True)
        if fresh := [block for block, receipt in pairs if receipt == pb.RECEIPT_STORED]:
            metrics.INSERTED_STEPS.inc(self._table().insert(fresh, request.is_final))
            self.sessions.count(fresh)
            self.inserted_blocks += len(fresh)
            self.last_movement = time.monotonic()
            self.learner_wake.set()
        return receipts

    def hear(self, request: pb.LearnRequest) -> None:
        if request.HasField("progress"):
            self.progress = request.progress
        if request.HasField("weights") or request.HasField("piece"):
            self.shelf.hear(request)
            self.last_movement = time.monotonic()
        if request.HasField("attributes"):
            self.attributes = request.attributes
        if request.HasField("saved"):
            self.commands.answer(request.saved)
        if request.acknowledge:
            self._table().acknowledge(request.priorities)
            self.fetches.answered(request.held_seconds)
            self.last_movement = time.monotonic()
            self.learner_wake.set()
        if request.acknowledge_spare:
            if self.spare is None:
                raise Malformed("acknowledge_spare is set, but takes_spare_fetches was not")
            self.spare.acknowledge(request.priorities)
            self.learner_wake.set()
        if request.halt:
            self._table().start_draining(ends_fetches=False)
        if request.drain and not self._was_drained:
            self._was_drained = True
            self._table().start_draining()
            self.owes_leftovers = True
            self.learner_wake.set()

    def fail(self, reason: str) -> None:
        self.failure = self.failure or reason
        self.learner_wake.set()

    def end(self, reason: Refusal) -> None:
        """Ends the learner's call."""
        self.ended_by = reason
        self.learner_wake.set()

    def close(self, request: pb.CloseRunRequest) -> None:
        self.outcome = request.outcome
        # An interrupted run's queue is left for the next epoch, which counts what it drops.
        if self.table and self.table.layout.is_queue and self.outcome != OUTCOME_INTERRUPTED:
            self.table.clear()

    def _table(self) -> ReplayTable:
        if self.table is None:
            raise Malformed("this run has no table")
        return self.table

    def _receipt(self, block: Block) -> pb.Receipt.ValueType:
        if block.slot >= len(self.slots):
            raise Malformed(f"slot is {block.slot}, but the run has {len(self.slots)} slots")
        lease = self.slots[block.slot].lease
        if block.epoch != self.epoch.number or block.lease != lease or not lease:
            return pb.RECEIPT_STALE
        if block.sequence < self.next_sequence(block.slot):
            return pb.RECEIPT_DUPLICATE
        return pb.RECEIPT_STORED


def _max_lag(spec: RunSpec, layout: Layout | None) -> int | None:
    """How many versions behind the newest a block is meant to be at most. None for any."""
    if spec.HasField("lockstep_seed"):
        return 0
    if layout and layout.is_queue:
        return max(round(layout.spec.limiter.band / layout.fetch_rows) - 1, 0)
    return None


def _with_stored_capacity(client: redis.Redis, spec: RunSpec, layout: Layout) -> Layout:
    """Keeps a stored buffer's ring, which cannot shrink, though more slots leave less room."""
    table, stored = layout.spec, stored_spec(client, spec.id)
    if layout.is_queue or not (stored and stored.tables):
        return layout
    old = Layout(stored.tables[0], stored.slots)
    is_same = (old.spec.max_rows, old.spec.max_bytes) == (table.max_rows, table.max_bytes)
    if is_same and layout.needed_blocks <= old.capacity_blocks != layout.capacity_blocks:
        spec.tables[0].capacity_blocks = old.capacity_blocks
    return Layout(spec.tables[0], spec.slots)


def checked_layout(request: pb.OpenRunRequest) -> Layout | None:
    spec = request.spec
    if not 0 < request.epoch < 2**31:
        raise Malformed("epoch must be from 1 to 2^31")
    if not SAFE_NAME.fullmatch(spec.id):
        raise Malformed("spec.id must be letters, digits, _ and -")
    if len(spec.tables) != min(spec.slots, 1):
        raise Malformed("spec.tables must hold exactly one table, or none if there are no slots")
    if spec.slots > _MAX_SLOTS:
        raise Malformed(f"spec.slots must be at most {_MAX_SLOTS}")
    if not spec.lease_seconds > 0:
        raise Malformed("spec.lease_seconds must be positive")
    if not spec.tables:
        return None
    if spec.tables[0].in_arrival_order and spec.HasField("lockstep_seed"):
        raise Malformed("spec.lockstep_seed must not be set for a table in arrival order")
    layout = Layout(spec.tables[0], spec.slots)
    try:
        layout.validate()
    except InputError as error:
        raise Malformed(str(error)) from None
    return layout
