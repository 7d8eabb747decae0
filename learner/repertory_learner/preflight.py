"""Settles a run's plan before training starts."""

import logging
import threading
from pathlib import Path
from typing import Any

import grpc

from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.errors import InputError, RunError
from repertory.planning.dry_run import dry_run
from repertory.planning.preflight import prepare
from repertory.planning.resolve import resolve, stored_plan
from repertory.runs.folder import RunFolder
from repertory.service.control import CheckResult
from repertory.spaces.game import read_spaces
from repertory.transport.rpc import Client
from repertory.v1.replay_pb2 import RunJobsRequest
from repertory.v1.run_pb2 import InspectJob, Job
from repertory_learner.device import choose_device

log = logging.getLogger(__name__)


def answer_launcher(question: dict[str, Any]) -> dict[str, Any]:
    """Checks the input for a launcher, which has no torch and runs none of the user's code."""
    device = choose_device(question["device"])
    resumed = RunFolder(Path(question["resumed"])) if question["resumed"] else None
    draft = Draft(question["values"], question["origins"])
    prepared = prepare(draft, resumed, question["spare_copy"])
    checked = CheckResult(prepared.config, prepared.faults, str(device), warnings=prepared.warnings)
    if plan := prepared.plan:
        checked.spaces, checked.description = plan.spaces.json, str(plan.spaces)
    if plan and plan.trials:
        checked.slots, checked.evolves, checked.is_persistent = len(plan.trial_groups), True, False
    elif plan:
        shards, checked.slots = plan.config.replay.shards, plan.config.collect.slots
        checked.table_bytes = shards * plan.layout.bytes_for(plan.layout.capacity_blocks)
        checked.is_persistent = not plan.layout.is_queue
    return vars(checked)


def plan_of(folder: RunFolder, client: Client, stop: threading.Event) -> Plan | None:
    """The folder's plan. None if told to stop before an actor had inspected the environment."""
    draft = Draft.read(folder.config)
    if spaces := folder.spaces:
        return stored_plan(draft.config.model_dump_json(), spaces)
    log.info("Waiting for an actor to make the environment's only copy")
    request = RunJobsRequest(jobs=[Job(inspect=InspectJob(env=draft.config.env.model_dump_json()))])
    call = client.stub.RunJobs.future(request, wait_for_ready=True)
    while not call.done():
        if stop.wait(0.05):
            call.cancel()
            return None
    try:
        result = call.result().results[0]
    except grpc.RpcError as error:
        raise RunError(f"The environment could not be inspected: {error.details()}") from None
    if result.error or result.refusal:
        raise RunError(result.error) if result.error else InputError(result.refusal)
    found = result.inspection
    plan = resolve(draft, read_spaces(found.spaces), found.streams)
    dry_run(plan, is_new=True)
    folder.settle(plan.config.model_dump(mode="json"), plan.spaces.json)
    return plan
