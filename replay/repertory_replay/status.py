"""Describes the run: how far it is, what limits it, and who waits for whom."""

import time

from repertory.deploy.demand import wanted_actors
from repertory.v1 import replay_pb2 as pb
from repertory_replay.bottleneck import bottleneck
from repertory_replay.coordinator import Coordinator
from repertory_replay.review import Review, show_pace
from repertory_replay.run import ActiveRun
from repertory_replay.table import ReplayTable

STALL_SECONDS = 10.0
_NO_DEVICE = (
    "The learner waits for a device, and none is in touch. One that is running goes on with its "
    "last weights, and sends its steps when its link is back."
)


class StatusReporter:
    def __init__(self, coordinator: Coordinator, metrics_address: str) -> None:
        self._coordinator = coordinator
        self._metrics_address = metrics_address
        self._review = Review(coordinator)

    def renew(self) -> pb.GetStatusResponse:
        """Once a second: measures what is slow, tells Prometheus, and returns the status."""
        self._review.renew()
        status = self.status()
        show_pace(status)
        return status

    def status(self) -> pb.GetStatusResponse:
        coordinator, run = self._coordinator, self._coordinator.run
        status = pb.GetStatusResponse(
            stall=self._stall(run),
            faults=coordinator.faults,
            last_fault=coordinator.last_fault,
            metrics_address=self._metrics_address,
            slowest_copies=self._review.slowest_copies,
            hops=self._review.hops,
        )
        for member in coordinator.members.values():
            status.actors.add(
                id=member.id,
                slots=run.slots.leased_to(member.id) if run else [],
                metrics_address=member.heartbeat.metrics_address,
                delay_share=member.heartbeat.delay_share,
                cores=member.heartbeat.cores,
                weights_wait_share=member.delivery.wait_share,
                weights_seconds=member.delivery.seconds,
                devices=member.heartbeat.devices,
                pace=member.heartbeat.pace,
                inserts=member.heartbeat.inserts,
                index=member.index,
            )
        if run:
            status.epoch.CopyFrom(run.epoch)
            status.outcome = run.outcome
            status.slots = len(run.slots)
            status.is_single_instance = run.spec.single_instance
            status.is_outside = any(m.heartbeat.waits_for for m in coordinator.members.values())
            status.steps_taken = run.steps_taken.total
            status.steps_taken_per_second = run.steps_taken.per_second
            if run.table:
                status.tables.append(table_status(run, run.table))
            if run.progress:
                status.progress.CopyFrom(run.progress)
                review = self._review
                status.bottleneck = bottleneck(status, review.busy_share, review.queued_threads)
                if status.stall and status.bottleneck == "network":
                    status.stall += " The run is limited by the network."
        status.wanted_actors = wanted_actors(status, in_containers=True)
        return status

    def _stall(self, run: ActiveRun | None) -> str:
        members, jobs = self._coordinator.members, self._coordinator.jobs
        if run is None:
            if self._coordinator.redis_failure:
                return f"The run waits for Redis. {self._coordinator.redis_failure}"
            if jobs:
                return "The learner waits for an actor to inspect the environment."
            return "The replay service waits for a learner to open a run."
        if run.outcome or time.monotonic() - run.last_movement < STALL_SECONDS:
            return ""
        if not run.has_learner:
            return "The actors wait for the learner, which has disconnected."
        if not members:
            return "The learner waits for actors, and none is connected."
        if run.is_draining:  # Nothing is to move, and the last scoring may take long.
            return ""
        if run.table is None:
            # A job may well take longer than a block does.
            is_late = time.monotonic() - run.last_movement > run.spec.lease_seconds
            busy = [actor for actor in members if jobs.leased_to(actor)]
            if not busy:
                return "The actors wait for the learner, which has offered no job."
            return f"The learner waits for the jobs of {', '.join(busy[:8])}." if is_late else ""
        if run.table.learner_has_work:
            doing = "waits for an evaluation" if jobs else "has not finished its update"
            return f"The actors wait for the learner, which {doing}."
        if devices := [each for member in members.values() for each in member.heartbeat.devices]:
            # One that is in touch may step as seldom as it likes.
            return "" if any(device.is_present for device in devices) else _NO_DEVICE
        if late := next((copy for copy in self._review.slowest_copies if copy.is_late), None):
            return (
                f"The learner waits for {late.name} of actor {late.actor}, which has been in its "
                f"current step for {late.current_seconds:,.0f} s."
            )
        if any(member.heartbeat.pace.copies_at_work for member in members.values()):
            return ""  # Their steps are long, and none is longer than usual.
        if waiting := [member.id for member in members.values() if member.delivery.is_waiting]:
            return f"The learner waits for the weights to reach {', '.join(waiting[:8])}."
        slot = run.table.slowest_slot
        actor = run.slots[slot].actor or ""
        member = members.get(actor)
        need = member and member.heartbeat.waits_for[:200]
        cause = f", which waits for {need}" if need else ""
        return f"The learner waits for a block of slot {slot} from actor {actor}{cause}."


def table_status(run: ActiveRun, table: ReplayTable) -> pb.TableStatus:
    layout, blocks = table.layout, table.stored_blocks
    size, capacity = table.usage
    return pb.TableStatus(
        name=layout.spec.name,
        rows=blocks * layout.block_rows,
        capacity_rows=capacity * layout.block_rows,
        bytes=size,
        inserted_blocks=run.inserted_blocks,
    )
