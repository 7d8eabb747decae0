"""The actor's loop: follow the assignment, collect on credit, and share the time with a job."""

import logging
import threading
import time
from collections.abc import Generator
from contextlib import ExitStack

from repertory.config.schema import EnvConfig
from repertory.envs.copies import Copies, make_copies
from repertory.envs.factory import EnvFactory
from repertory.envs.probe import found_spaces, probe
from repertory.errors import InputError, RunError
from repertory.service.health import PROBES
from repertory.system.watchdog import Heartbeat, watching
from repertory.v1.run_pb2 import Inspection, JobResult, Weights
from repertory_actor import metrics
from repertory_actor.replay_client import Assignment, LeasedJob, ReplayClient
from repertory_actor.run_context import RunContext, plan_in

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.1
_JOB_TURN_SECONDS = 0.005


class Actor:
    def __init__(
        self, replay: ReplayClient, until_done: bool = False, allows_edits: bool = False
    ) -> None:
        """Without `until_done`, it waits for the next run if one was over before it came."""
        self._until_done, self._allows_edits = until_done, allows_edits
        self._replay = replay
        self._heartbeat = Heartbeat()
        self._context: RunContext | None = None
        self._cleanup = ExitStack()
        self._inspected: Copies | None = None
        self._job: LeasedJob | None = None
        self._job_steps: Generator[object, None, JobResult] | None = None

    def run(self, stop: threading.Event) -> bool:
        """Returns True when the run is over, and False when told to stop."""
        PROBES.follow(lambda: self._heartbeat.beats)
        try:
            while not (stop.is_set() or self._is_over(self._replay.assignment)):
                self._turn()
            return self._is_over(self._replay.assignment)
        except RunError as error:
            # An actor that cannot even import the environment is itself what is wrong.
            if self._context:
                self._replay.report_failure(str(error))
            raise
        finally:
            self._cleanup.close()
            if self._inspected:
                self._inspected.close()

    def _is_over(self, assignment: Assignment) -> bool:
        took_part = self._context and assignment.spec and self._context.serves(assignment.spec)
        return assignment.has_ended and bool(took_part or self._until_done)

    def _turn(self) -> None:
        replay = self._replay
        replay.changed.clear()
        self._heartbeat.beats += 1
        if replay.error:
            raise replay.error
        assignment = replay.assignment
        started = time.monotonic()
        collected = False
        if assignment.spec and not assignment.outcome:
            if not (self._context and self._context.serves(assignment.spec)):
                self._cleanup.close()
                self._context = None
                plan = plan_in(assignment.spec, self._allows_edits)
                self._context = RunContext(assignment.spec, plan, self._heartbeat, self._inspected)
                self._inspected = None
                self._cleanup.enter_context(watching(self._heartbeat, plan.config.env.timeout))
                self._cleanup.callback(self._context.close)
                log.info("Taking part in run %s", assignment.spec.id)
            self._follow_leases(self._context, assignment)
            collected = self._collect(self._context, assignment)
        # A job gets as much time as collecting took, so that neither can hold up the other.
        worked = self._work(assignment, max(time.monotonic() - started, _JOB_TURN_SECONDS))
        if self._context:
            self._report_faults(self._context.drain_faults())
        if not (collected or worked):
            replay.changed.wait(_IDLE_SECONDS)
            metrics.WAIT_TIME.inc(time.monotonic() - started)

    def _follow_leases(self, context: RunContext, assignment: Assignment) -> None:
        held = {index: slot.lease.id for index, slot in context.slots.items()}
        if held != {index: lease.id for index, lease in assignment.leases.items()}:
            if recalled := held.keys() - assignment.leases.keys():
                self._replay.flush()
                for index in recalled:
                    context.give_up(index)
            self._replay.hold(assignment.leases)
            for index, lease in assignment.leases.items():
                if held.get(index) != lease.id:
                    context.take(lease, assignment.epoch)
            log.info("Holding slots %s", sorted(context.slots))
            metrics.SLOTS.set(len(context.slots))
        for index, slot in context.slots.items():
            slot.follow(assignment.epoch, assignment.leases[index])

    def _collect(self, context: RunContext, assignment: Assignment) -> bool:
        # Only the slots that are furthest behind, so that all soon share one round and one batch.
        sequence = min((slot.sequence for slot in context.slots.values()), default=None)
        if sequence is None or sequence >= assignment.credit or assignment.weights is None:
            return False
        weights = assignment.weights

        def newest() -> Weights:
            nonlocal weights
            now = self._replay.assignment
            if now.spec is assignment.spec and now.weights is not None:
                weights = now.weights
            return weights

        slots = [slot for slot in context.slots.values() if slot.sequence == sequence]
        blocks = context.collector.collect(slots, newest)
        self._replay.insert(context.spec.id, blocks, context.plan.layout.block_bytes)
        return True

    def _work(self, assignment: Assignment, seconds: float) -> bool:
        if assignment.job is not self._job:
            self._job, self._job_steps = assignment.job, None
            if assignment.job:
                self._job_steps = self._steps_of(assignment.job, assignment.actor_index)
        if not (self._job and self._job_steps):
            return False
        started = time.monotonic()
        try:
            while time.monotonic() - started < seconds:
                next(self._job_steps)
        except StopIteration as end:
            self._replay.report_result(self._job.id, end.value)
            self._job_steps = None
            metrics.JOBS.inc()
        metrics.JOB_TIME.inc(time.monotonic() - started)
        return True

    def _steps_of(self, leased: LeasedJob, actor_index: int) -> Generator[object, None, JobResult]:
        kind = leased.job.WhichOneof("kind")
        if kind == "inspect":
            return self._inspect(EnvConfig.model_validate_json(leased.job.inspect.env))
        if kind == "evaluate" and self._context:
            seeds = leased.job.evaluate.seeds
            return (yield from self._context.evaluate(seeds, leased.weights, actor_index))
        if kind == "trial" and self._context:
            return (yield from self._context.trial(leased.job.trial, leased.weights, actor_index))
        if kind == "film" and self._context:
            seed = leased.job.film.seed
            return (yield from self._context.film(seed, leased.weights, actor_index))
        return JobResult(error="An actor was given a job that it does not know. Upgrade it.")

    def _inspect(self, config: EnvConfig) -> JobResult:
        self._cleanup.close()
        self._context = None
        try:
            with watching(self._heartbeat, config.timeout):
                if self._inspected:
                    self._inspected.close()
                    self._inspected = None
                copies = self._inspected = make_copies(EnvFactory(config), 0, 1, self._heartbeat)
                self._report_faults(probe(copies))
        except InputError as error:
            return JobResult(refusal=str(error))
        except RunError as error:
            return JobResult(error=str(error))
        spaces = found_spaces(copies)
        return JobResult(inspection=Inspection(spaces=spaces.json, streams=len(copies)))

    def _report_faults(self, faults: list[str]) -> None:
        if faults:
            log.warning("%s. It was rebuilt.", faults[-1].rstrip("."))
            metrics.FAULTS.inc(len(faults))
            self._replay.report_faults(faults)
