"""Who is connected, which run is open, and what each actor is to do.

Weights, leases and jobs are only in memory. They are offered again after a restart, and storing
them would wear the disk under Redis's append-only file.
"""

import asyncio
import itertools
import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

import redis

from repertory.transport.redis_client import obstacle_in
from repertory.transport.refusals import Conflict, Malformed, Refusal, Unavailable
from repertory.v1 import replay_pb2 as pb
from repertory.v1.run_pb2 import Attributes, Epoch, Job, JobResult, Weights
from repertory_replay import metrics
from repertory_replay.jobs import Jobs
from repertory_replay.run import ActiveRun, checked_layout
from repertory_replay.store import refusing_if_full

log = logging.getLogger(__name__)

_LEARNER_GRACE_SECONDS = 10.0
_MAX_ATTRIBUTE_BYTES = 2**16


@dataclass(eq=False)
class Member:
    """A connected actor, and what its call has been sent so far."""

    id: str
    index: int
    heartbeat: pb.AttendRequest
    last_heard: float = field(default_factory=time.monotonic)
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    sent_run: ActiveRun | None = None
    sent_weights: Weights | None = None
    sent_attributes: Attributes | None = None
    sent_job: int = 0


class Coordinator:
    def __init__(self, client: redis.Redis) -> None:
        self._client = client
        self.run: ActiveRun | None = None
        self.members: dict[str, Member] = {}
        self.jobs = Jobs()
        self.faults = 0
        self.last_fault = ""
        self.redis_failure = ""
        self._interrupted: tuple[ActiveRun, str] | None = None
        """The epoch that a failure of Redis has ended, and how Redis failed."""

    # The learner's side.

    def open(self, request: pb.OpenRunRequest) -> pb.OpenRunResponse:
        layout, old = checked_layout(request), self.run
        if old and old.spec.id != request.spec.id and not old.outcome:
            quiet_for = time.monotonic() - old.last_movement
            if old.has_learner or quiet_for < _LEARNER_GRACE_SECONDS:
                raise Conflict(
                    f"This replay service is busy with run {old.spec.id}. "
                    "Start another one, on another port; they can share a Redis."
                )
        with refusing_if_full():
            self.run = run = ActiveRun(self._client, request, layout)
        self.redis_failure = ""
        if old:
            old.end(Conflict(f"Another learner has opened epoch {request.epoch} of {run.spec.id}."))
        flushed = run.table.dropped_blocks if run.table else 0
        log.info(
            "Opened epoch %d of run %s, flushing %d blocks", request.epoch, run.spec.id, flushed
        )
        for member in self.members.values():
            self._restore_leases(member)
        self._rebalance()
        response = pb.OpenRunResponse()
        if table := run.table:
            response.next_report, response.dropped_blocks = table.acknowledged, flushed
            response.stored_rows = table.stored_blocks * table.layout.block_rows
            response.acknowledged_steps = table.acknowledged_steps
        if self._interrupted and self._interrupted[0].spec.id == run.spec.id:
            before, response.redis_failure = self._interrupted
            response.lost_steps = _lost_steps(before, run, request.next_report)
        self._interrupted = None
        return response

    def open_run(self) -> ActiveRun:
        if self.run is None:
            raise Conflict("No run is open. Wait for its learner.")
        return self.run

    async def set_attributes(self, values: str) -> pb.Saved:
        run, job = self.open_run(), Job(attributes=Attributes(values=values))
        if len(values) > _MAX_ATTRIBUTE_BYTES:
            raise Malformed(f"values must have at most {_MAX_ATTRIBUTE_BYTES:,} characters")
        if run.outcome:
            raise Conflict("The run has stopped.")
        (tried,) = await self.run_jobs(pb.RunJobsRequest(jobs=[job]))
        if problem := tried.refusal or tried.error:
            raise Malformed(problem)
        return await self.open_run().ask_learner(pb.ORDER_SET_ATTRIBUTES, values)

    def run_in(self, epoch: Epoch) -> ActiveRun:
        if self.run and self.run.epoch == epoch:
            return self.run
        if self.run and self.run.spec.id == epoch.run_id and self.run.epoch.number > epoch.number:
            raise Conflict(f"Another learner has opened epoch {self.run.epoch.number} of this run.")
        raise Unavailable(f"Epoch {epoch.number} of run {epoch.run_id} is not open.")

    def close(self, request: pb.CloseRunRequest) -> pb.CloseRunResponse:
        self.run_in(request.epoch).close(request)
        self._wake(self.members)
        return pb.CloseRunResponse()

    def newest_weights(self, request: pb.GetWeightsRequest) -> pb.GetWeightsResponse:
        run = self.open_run()
        if (request.known_epoch, request.known_version) == (run.epoch, run.weights.version):
            return pb.GetWeightsResponse(epoch=run.epoch)
        return pb.GetWeightsResponse(epoch=run.epoch, spec=run.spec, weights=run.weights)

    def lose_redis(self, error: redis.RedisError) -> Refusal:
        """Forgets the run, since Redis may now hold more or less of it than we think."""
        self.redis_failure = f"Redis failed: {error}"
        obstacle = obstacle_in(error)
        refusal = Conflict(obstacle) if obstacle else Unavailable(self.redis_failure)
        # After a failover the name leads to the new primary, and open connections to the old.
        self._client.connection_pool.disconnect()
        if self.run:
            news = obstacle or f"{self.redis_failure} The learner will open a new epoch."
            log.warning("%s", news)
            self._interrupted = self.run, str(error)
            self.run.end(refusal)
            self.run = None
            self._wake(self.members)
        return refusal

    def hear_learner(self, run: ActiveRun, request: pb.LearnRequest) -> None:
        """Passes a request to the open run, and wakes the actors for which it has news."""
        run.hear(request)
        if request.HasField("weights"):
            self._wake(actor for actor in self.members if _has_credit(run, actor))
        if request.HasField("attributes") or request.drain:
            self._wake(self.members)
        self._announce_credit()

    def _announce_credit(self) -> None:
        if (run := self.run) and run.table:
            holders = {run.slots[slot].actor for slot in run.table.newly_credited()}
            self._wake(actor for actor in holders if actor)

    def is_drained(self, run: ActiveRun) -> bool:
        """Returns whether every actor that holds a slot has handed in its steps."""
        return all(m.heartbeat.drained_epoch == run.epoch.number for m in self._holders(run))

    async def run_jobs(self, request: pb.RunJobsRequest) -> list[JobResult]:
        offers = self.jobs.offer(request.jobs, request.weights)
        try:
            self.lease_jobs()
            return [await offer.result for offer in offers]
        finally:
            self._wake(self.jobs.withdraw(offers))
            self.lease_jobs()

    # The actors' side.

    def join(self, heartbeat: pb.AttendRequest) -> Member:
        if previous := self.members.get(heartbeat.actor_id):
            self._remove(previous)
        taken = {member.index for member in self.members.values()}
        wanted = [heartbeat.actor_index] if heartbeat.HasField("actor_index") else []
        index = next(i for i in itertools.chain(wanted, itertools.count()) if i not in taken)
        member = self.members[heartbeat.actor_id] = Member(heartbeat.actor_id, index, heartbeat)
        log.info("Actor %s joined", member.id)
        self._restore_leases(member)
        self._rebalance()
        self.hear(member, heartbeat)
        return member

    def leave(self, member: Member) -> None:
        if self.is_current(member):
            log.info("Actor %s left", member.id)
            self._remove(member)
            self._rebalance()

    def is_current(self, member: Member) -> bool:
        return self.members.get(member.id) is member

    def hear(self, member: Member, heartbeat: pb.AttendRequest) -> None:
        member.heartbeat, member.last_heard = heartbeat, time.monotonic()
        if heartbeat.faults:
            self.faults += len(heartbeat.faults)
            self.last_fault = heartbeat.faults[-1]
        for job_id, result in heartbeat.results.items():
            if relieved := self.jobs.finish(member.id, job_id, result):
                if self.run and not self.run.table:
                    self.run.last_movement = time.monotonic()
                self._wake(relieved)
                self.lease_jobs()
        if run := self.run:
            if heartbeat.run_id == run.spec.id:
                if heartbeat.failure:
                    run.fail(heartbeat.failure)
                if heartbeat.copies_failure and self._do_all_copies_fail(run):
                    run.fail(heartbeat.copies_failure)
                run.steps_taken.add(heartbeat.new_steps)
                if heartbeat.new_steps:  # A slow copy may take minutes to fill a block.
                    run.last_movement = time.monotonic()
            if run.slots.confirm(member.id, heartbeat.leases):
                self._rebalance()

    def _do_all_copies_fail(self, run: ActiveRun) -> bool:
        return all(member.heartbeat.copies_failure for member in self._holders(run))

    def _holders(self, run: ActiveRun) -> list[Member]:
        return [member for member in self.members.values() if run.slots.leased_to(member.id)]

    def insert(self, request: pb.InsertRequest) -> list[pb.Receipt.ValueType]:
        stale = [pb.RECEIPT_STALE] * len(request.blocks)
        receipts = self.run.insert(request) if self.run else stale
        for receipt in set(receipts):
            metrics.BLOCKS_BY_RECEIPT[receipt].inc(receipts.count(receipt))
        self._announce_credit()
        return receipts

    def assignment(self, member: Member) -> pb.AttendResponse:
        """Composes an actor's assignment as it is sent, so that none pile up for a slow one."""
        response = pb.AttendResponse(actor_index=member.index)
        if offer := self.jobs.leased_to(member.id):
            response.job_id = offer.id
            if member.sent_job != offer.id:
                response.job.CopyFrom(offer.job)
                response.job_weights.CopyFrom(offer.weights)
        member.sent_job = response.job_id
        if run := self.run:
            response.epoch.CopyFrom(run.epoch)
            response.outcome, response.is_draining = run.outcome, run.is_draining
            if member.sent_run is not run:
                member.sent_run = run
                response.spec.CopyFrom(run.spec)
            if member.sent_attributes is not run.attributes:
                member.sent_attributes = run.attributes
                response.attributes.CopyFrom(run.attributes)
            for slot in run.slots.leased_to(member.id):
                sequence = run.next_sequence(slot)
                response.leases.add(slot=slot, id=run.slots[slot].lease, next_sequence=sequence)
                response.slot_credit[slot] = run.credit_of(slot)
            if _has_credit(run, member.id) and member.sent_weights is not run.weights:
                member.sent_weights = run.weights
                response.weights.CopyFrom(run.weights)
        return response

    def _remove(self, member: Member) -> None:
        del self.members[member.id]
        self.jobs.release(member.id)
        if self.run:
            self.run.slots.release(member.id)
        member.wake.set()

    def _restore_leases(self, member: Member) -> None:
        if self.run and member.heartbeat.run_id == self.run.spec.id:
            self.run.slots.restore(member.id, member.heartbeat.leases)

    def _rebalance(self) -> None:
        if self.run:
            self.run.slots.balance(self.members)
        self.lease_jobs()
        self._wake(self.members)

    def lease_jobs(self) -> None:
        """Leases jobs to the actors with the fewest slots, since a job slows their collecting."""
        if self.jobs:
            run = self.run
            actors = sorted(self.members, key=lambda a: len(run.slots.leased_to(a)) if run else 0)
            if run and run.spec.single_instance:
                actors = list(self.members)[:1]
            self._wake(self.jobs.lease(actors))

    def _wake(self, actors: Iterable[str]) -> None:
        for actor in actors:
            self.members[actor].wake.set()


def _lost_steps(before: ActiveRun, after: ActiveRun, next_report: int) -> int:
    """Counts the steps in a queue that was emptied, or those of a buffer that Redis lost."""
    if not (before.table and after.table):
        return 0
    if before.table.layout.is_queue:
        return before.table.steps_from(next_report)
    return max(before.table.steps_from(None) - after.table.steps_from(None), 0)


def _has_credit(run: ActiveRun, actor: str) -> bool:
    return any(run.next_sequence(slot) < run.credit_of(slot) for slot in run.slots.leased_to(actor))
