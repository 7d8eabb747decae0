"""Describes a run, from its replay service or from its folder."""

import os
from contextlib import ExitStack, closing

from pydantic import ByteSize

from repertory.cli.display import facts, named_scores, own_numbers
from repertory.cli.outcome import outcome
from repertory.runs.fetching import fetched
from repertory.runs.folder import RunFolder
from repertory.runs.listing import is_training
from repertory.runs.results import copies_set_the_pace, progress_in, run_in
from repertory.system.text import one_line
from repertory.system.urls import url_in
from repertory.transport.client_auth import ClientAuth
from repertory.transport.rpc import connect_shards, joint_status
from repertory.v1.replay_pb2 import GetStatusResponse
from repertory.v1.run_pb2 import Outcome

_ELSEWHERE = "The run is training. For more, name its replay service's address in place of its URL."


def describe(target: str) -> list[str]:
    """Returns the lines of `repertory status` for a folder, a URL or an address."""
    if ":" in target and not (url_in(target) or os.path.exists(target)):  # noqa: PTH110
        return _ask(target, ClientAuth.from_environment())
    with fetched(target) as path:
        folder = RunFolder.existing(path)
        if url_in(target):
            return [_ELSEWHERE] if is_training(folder) else _stopped(folder)
        address = folder.live_address
        return _ask(address, auth_for(folder)) if address else _stopped(folder)


def auth_for(folder: RunFolder) -> ClientAuth:
    """Returns the launcher's token for a run that has one, and otherwise the variables' own."""
    return ClientAuth(folder.token) if folder.has_launcher else ClientAuth.from_environment()


def _ask(address: str, auth: ClientAuth) -> list[str]:
    with ExitStack() as cleanup:
        shards = [cleanup.enter_context(closing(shard)) for shard in connect_shards(address, auth)]
        return _live(joint_status(shards), address)


def _stopped(folder: RunFolder) -> list[str]:
    resume = f"Continue it with: {folder.resume_command}"
    if (summary := folder.summary) is None:
        return ["The run is starting, or was killed before it could save.", resume]
    lines = [outcome(run_in(folder)), *map(str, summary.get("warnings", ()))]
    if error := summary.get("error"):
        lines.append(str(error))
    return lines if summary["status"] == "finished" else [*lines, resume]


def _live(status: GetStatusResponse, address: str) -> list[str]:
    rows = {"replay": f"{address}, metrics at {status.metrics_address}"}
    if status.HasField("epoch"):
        state = Outcome.Name(status.outcome).removeprefix("OUTCOME_").lower()
        state = state if status.outcome else "training"
        rows = {"run": f"{status.epoch.run_id}, epoch {status.epoch.number}, {state}", **rows}
    for shard, table in enumerate(status.tables):
        size = ByteSize(table.bytes).human_readable(decimal=True, separator=" ")
        rows[f"table {shard}" if len(status.tables) > 1 else "table"] = (
            f"{table.rows:,} of {table.capacity_rows:,} rows, {size}"
        )
    if status.HasField("progress"):
        progress = status.progress
        rows["learner"] = (
            f"{progress.updates:,} updates, waiting {progress.waiting_share:.0%} of the time, "
            f"policy lag at most {progress.max_policy_lag}, metrics at {progress.metrics_address}"
        )
        latest = progress_in(status)
        rows |= facts(latest)
        if latest.returns:
            rows["returns"] = named_scores(latest.returns)
        if numbers := own_numbers(latest.info):
            rows["info"] = numbers
    rows["actors"] = str(len(status.actors))
    lines = [f"{name:<11} {value}" for name, value in rows.items()]
    for actor in status.actors:
        slots = f"{len(actor.slots)} of {status.slots} slots" if status.slots else "jobs only"
        lines.append(f"{'':<11} {one_line(actor.id)}: {slots}, metrics at {actor.metrics_address}")
    if status.faults:
        lines.append(f"{'faults':<11} {status.faults:,}, the last: {one_line(status.last_fault)}")
    lines += status.progress.warnings
    return [*lines, *filter(None, [status.stall or _advice(status)])]


def _advice(status: GetStatusResponse) -> str:
    if status.outcome or not status.bottleneck:
        return ""
    if status.bottleneck != "actors":
        return f"More actors cannot help: the {status.bottleneck} limits the speed."
    if copies_set_the_pace(status):
        return (
            "The actors wait for their copies. More would help: resume with more collect.streams."
        )
    if not status.slots:
        return "More actors would help, up to the jobs in a generation, if they have cores."
    if len(status.actors) >= status.slots:
        return "More actors cannot help: each slot has its own. Resume with more collect.streams."
    return f"More actors would help, up to {status.slots}, if they have cores to run on."
