"""Takes part in a run on behalf of the simulators that connect."""

import asyncio
import logging
import threading
import time

from repertory.errors import InputError
from repertory.service.health import PROBES
from repertory.transport.refusals import Aborted
from repertory.v1.run_pb2 import OUTCOME_FAILED, JobResult, RunSpec
from repertory_actor import metrics
from repertory_actor.block_writer import BlockWriter
from repertory_actor.outside.batcher import InferenceBatcher
from repertory_actor.outside.service import ActingService
from repertory_actor.replay_client import HAND_IN_SECONDS, Assignment, LeasedJob, ReplayClient
from repertory_actor.run_context import plan_in

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.1
_LAST_CALL_SECONDS = 1.5


async def train(
    service: ActingService,
    address: str,
    replay: ReplayClient,
    until_done: bool,
    allows_edits: bool,
    stop: asyncio.Event,
) -> bool:
    """Returns True when the run is over, and False when told to stop."""
    spec: RunSpec | None = None
    refused: LeasedJob | None = None
    changed = threading.Event()
    replay.on_change = changed.set
    while True:
        changed.clear()
        if replay.error:
            raise replay.error
        assignment = replay.assignment
        if assignment.has_ended and (until_done or assignment.spec == spec):
            has_failed = assignment.outcome == OUTCOME_FAILED
            service.close(Aborted("The run has failed.") if has_failed else None)
            await _see_devices_off(service.batcher, assignment)
            return True
        if stop.is_set():
            if service.batcher and assignment.spec is spec:
                await _hand_in(service.batcher, replay)
            return False
        if assignment.spec and assignment.spec is not spec and not assignment.outcome:
            if assignment.spec != spec:
                service.open(_batcher(assignment.spec, replay, allows_edits), assignment.spec.id)
            spec = assignment.spec
        if assignment.job and assignment.job is not refused:
            refused = assignment.job
            result = JobResult(refusal="The run's simulators are outside.")
            replay.report(results={refused.id: result})
        if (batcher := service.batcher) and batcher.writer and assignment.spec is spec:
            replay.hold(assignment.leases)
            metrics.SLOTS.set(len(assignment.leases))
            batcher.follow(assignment)
            replay.steps_taken, replay.clocks = batcher.steps_taken, batcher.clocks
            if replay.owes_steps(assignment) and batcher.hand_in(assignment):
                replay.report_drained(assignment)
            _tell_of_devices(batcher, replay)
            is_fed = batcher.calls or replay.claims
            need = "steps from the simulators at" if is_fed else "a simulator to connect to"
            replay.waits_for = f"{need} {address}"
        service.tick()
        await asyncio.to_thread(changed.wait, _IDLE_SECONDS)


def _tell_of_devices(batcher: InferenceBatcher, replay: ReplayClient) -> None:
    assert batcher.uploads is not None
    before, replay.claims = replay.claims, batcher.uploads.claims
    replay.devices = batcher.roster.statuses(batcher.weights.version if batcher.weights else 0)
    if replay.claims != before:
        replay.report()


async def _see_devices_off(batcher: InferenceBatcher | None, assignment: Assignment) -> None:
    """A device has no open call that could tell it of the end, so it is given time to ask."""
    if batcher and batcher.uploads and batcher.uploads.claims:
        batcher.uploads.note_stored(assignment)
        await asyncio.sleep(_LAST_CALL_SECONDS)
        while not batcher.roster.is_seen_off:  # Its link may have stalled just now.
            PROBES.beat()
            await asyncio.sleep(_IDLE_SECONDS)


async def _hand_in(batcher: InferenceBatcher, replay: ReplayClient) -> None:
    """Sends the last steps of an actor that leaves a run which goes on."""
    deadline = time.monotonic() + HAND_IN_SECONDS
    while replay.is_connected and not replay.assignment.outcome:
        if batcher.hand_in(replay.assignment) or time.monotonic() > deadline:
            return
        await asyncio.sleep(_IDLE_SECONDS)


def _batcher(spec: RunSpec, replay: ReplayClient, allows_edits: bool) -> InferenceBatcher:
    plan = plan_in(spec, allows_edits)
    if plan.config.env.spaces is None:
        raise InputError(
            f"This run plays {plan.config.env.id} itself, so --listen has no use. Remove it, or "
            "to act with the run's weights, use `repertory serve`."
        )
    log.info("Taking part in run %s", spec.id)
    return InferenceBatcher(plan, BlockWriter(plan, spec.id, replay))
