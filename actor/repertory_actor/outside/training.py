"""Takes part in a run on behalf of the simulators that connect."""

import asyncio
import logging

from repertory.errors import InputError
from repertory.transport.refusals import Aborted
from repertory.v1.run_pb2 import OUTCOME_FAILED, RunSpec
from repertory_actor.outside.batcher import Desk
from repertory_actor.outside.block_writer import Depot
from repertory_actor.outside.service import ActingService
from repertory_actor.replay_client import Link
from repertory_actor.run_context import plan_in

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.1


async def train(
    service: ActingService, address: str, link: Link, until_done: bool, stop: asyncio.Event
) -> bool:
    """Returns True when the run is over, and False when told to stop."""
    spec: RunSpec | None = None
    while True:
        link.changed.clear()
        if link.error:
            raise link.error
        assignment = link.assignment
        if assignment.has_ended and (until_done or assignment.spec == spec):
            has_failed = assignment.outcome == OUTCOME_FAILED
            service.close(Aborted("The run has failed.") if has_failed else None)
            return True
        if stop.is_set():
            return False
        if assignment.spec and assignment.spec is not spec and not assignment.outcome:
            if assignment.spec != spec:
                service.open(_desk(assignment.spec, link))
            spec = assignment.spec
        if (desk := service.desk) and desk.depot and assignment.spec is spec:
            desk.weights = assignment.weights or desk.weights
            desk.depot.follow(assignment)
            link.waits_for = (
                f"steps from the simulators at {address}"
                if desk.calls
                else f"a simulator to connect to {address}"
            )
        service.tick()
        await asyncio.to_thread(link.changed.wait, _IDLE_SECONDS)


def _desk(spec: RunSpec, link: Link) -> Desk:
    plan = plan_in(spec)
    if plan.config.env.spaces is None:
        raise InputError(
            f"This run plays {plan.config.env.id} itself, so --listen has no use. Remove it, or "
            "to act with the run's weights, use `repertory serve`."
        )
    log.info("Taking part in run %s", spec.id)
    return Desk(plan, Depot(plan, spec, link))
