"""Makes a new run's folder or takes up an existing one, and settles its plan."""

import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import grpc

from repertory.agent.modes import Evolution
from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.config.schema import Config
from repertory.errors import InputError, RunError
from repertory.extend.needs import Need
from repertory.planning.choosing import with_algorithm
from repertory.planning.copies import Sizing
from repertory.planning.discount import Length
from repertory.planning.dry_run import dry_run
from repertory.planning.preflight import prepare, with_time_limit
from repertory.planning.resolve import resolve, stored_plan
from repertory.planning.resuming import fixed_parts
from repertory.planning.rollouts import most_copies
from repertory.runs.edits import changes_in, continuation
from repertory.runs.folder import RunFolder
from repertory.runs.trusted import require_trusted_run, trust_opponents
from repertory.service.control import CheckResult
from repertory.spaces.game import read_spaces
from repertory.system.room import Room
from repertory.transport.rpc import Client
from repertory.v1.replay_pb2 import RunJobsRequest
from repertory.v1.run_pb2 import InspectJob, Job
from repertory_learner.hardware.device import choose_device
from repertory_learner.startup.footprint import footprint
from repertory_learner.startup.timing import timings

log = logging.getLogger(__name__)


def open_folder(
    draft: Draft,
    out: Path | None,
    resume: bool,
    has_source: bool,
    check: Callable[[Config], None],
    cleanup: ExitStack,
    trust_code: bool = False,
) -> RunFolder | None:
    """It stays locked until `cleanup` ends. None if its run has finished."""
    if resume and out is None:
        raise InputError("--resume needs --out, to name the run.")
    if trust_code and has_source:
        trust_opponents(draft)
    if resume and out and (RunFolder(out).exists() or not has_source):
        folder = take_folder(RunFolder.existing(out), cleanup)
        if has_source and not folder.config.exists():  # It was killed while it made the folder.
            check(draft.config)
            prepare(draft).settle(folder, draft)
        else:
            changes = changes_in(draft, folder) if has_source else draft
            require_trusted_run(folder, trust_code, draft if has_source else None)
            if (continued := continuation(folder, changes)) is None:
                log.info(
                    "The run in %s has finished. Give a larger total with --steps.", folder.location
                )
                return None
            check(continued.config)
            prepare(continued, folder).settle(folder, draft)
        return folder
    vacant, config = RunFolder.vacant(out) if out else None, draft.config
    check(config)
    began_in = Path.cwd()  # The environment may leave it.
    prepared = prepare(draft)
    for note in prepared.notes:
        log.info("%s", note)
    name = (prepared.plan.config if prepared.plan else config).algo.name
    folder = vacant or RunFolder.unnamed(config.env.id, name, began_in)
    folder.create()
    prepared.settle(take_folder(folder, cleanup), draft)
    return folder


def take_folder(folder: RunFolder, cleanup: ExitStack) -> RunFolder:
    cleanup.enter_context(folder.lock("learner"))
    folder.announce("")  # With the lock held, the last start's address would pass for ours.
    return folder


def answer_launcher(question: dict[str, Any]) -> dict[str, Any]:
    """Checks the input for a launcher, which has no torch and runs none of the user's code."""
    resumed = RunFolder(Path(question["resumed"])) if question["resumed"] else None
    draft = Draft(question["values"], question["origins"])
    warnings: list[str] = []
    device = choose_device(question["device"], 0, draft.config.lockstep, warnings.append)
    sizing = None
    if question["room"]:
        time = partial(timings, device=device)
        sizing = Sizing(Room(**question["room"]), time, question["earlier_copies"])
    prepared = prepare(
        draft, resumed, question["spare_copy"], question["is_timed"], question["is_fast"], sizing
    )
    checked = CheckResult(prepared.config, prepared.faults, str(device))
    checked.warnings, checked.notes = warnings + prepared.warnings, prepared.notes
    if plan := prepared.plan:
        checked.fixed = fixed_parts(plan) if question["wants_fixed"] else ""
        checked.spaces, checked.description = plan.spaces.json, str(plan.spaces)
        checked.origins = plan.origins
        _describe_work(plan, checked)
        if question.get("wants_footprint"):
            checked.footprint = footprint(plan, prepared.probe)
        if Need.TRAINING_EPISODES in plan.mode.provides and prepared.probe and question["is_timed"]:
            try:
                checked.timings = vars(timings(plan, prepared.probe, device))
            except Exception as error:  # A user's update may be right to refuse such rows.
                checked.warnings.append(f"There is no estimate. On made-up rows: {error!r}")
    return vars(checked)


def _describe_work(plan: Plan, checked: CheckResult) -> None:
    """Says what the launcher sizes the actors and Redis by."""
    checked.is_persistent = False
    if isinstance(plan.mode, Evolution):
        checked.slots, checked.evolves = len(plan.mode.groups), True
    elif plan.mode.collects:
        layout, shards = plan.layout, plan.config.replay.shards
        checked.slots = plan.config.collect.slots
        checked.table_bytes = shards * layout.full_bytes
        checked.is_persistent = not layout.is_queue
        limiter = layout.spec.limiter
        steps = limiter.warmup_steps + layout.fetch_rows / limiter.ratio
        checked.first_update_steps = round(shards * steps)
        checked.most_copies = most_copies(plan)


def plan_of(folder: RunFolder, client: Client, stop: threading.Event) -> Plan | None:
    """The folder's plan. None if told to stop before an actor had inspected the environment."""
    draft = folder.draft()
    if stored := folder.spaces:
        return stored_plan(draft.config.model_dump_json(), stored)
    log.info("Waiting for an actor to make the environment's only copy")
    env = draft.config.env.model_dump_json(exclude_unset=True)
    job = InspectJob(env=env, seed=draft.config.seed)
    request = RunJobsRequest(jobs=[Job(inspect=job)])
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
    spaces = read_spaces(found.spaces)
    draft = with_algorithm(draft, spaces, None, log.info)
    draft = with_time_limit(draft, found.longest_seconds, log.info)
    length = Length.declared(found.agent_limit)
    plan = resolve(draft, spaces, found.streams, codes=found.codes, length=length)
    dry_run(plan, is_new=True)
    folder.settle(plan.config.model_dump(mode="json"), plan.spaces.json)
    return plan
