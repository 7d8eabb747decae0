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
from repertory.system.watchdog import Pulse, watching
from repertory.v1.run_pb2 import Inspection, JobResult, Weights
from repertory_actor import metrics
from repertory_actor.replay_client import Assignment, LeasedJob, Link
from repertory_actor.run_context import Workshop

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.1
_JOB_TURN_SECONDS = 0.005


class Worker:
    def __init__(self, link: Link, until_done: bool = False) -> None:
        """Without `until_done`, it waits for the next run if one was over before it came."""
        self._until_done = until_done
        self._link = link
        self._pulse = Pulse()
        self._workshop: Workshop | None = None
        self._cleanup = ExitStack()
        self._inspected: Copies | None = None
        self._job: LeasedJob | None = None
        self._job_steps: Generator[object, None, JobResult] | None = None

    def run(self, stop: threading.Event) -> bool:
        """Returns True when the run is over, and False when told to stop."""
        PROBES.follow(lambda: self._pulse.beats)
        try:
            while not (stop.is_set() or self._is_over(self._link.assignment)):
                self._turn()
            return self._is_over(self._link.assignment)
        except RunError as error:
            # An actor that cannot even import the environment is itself what is wrong.
            if self._workshop:
                self._link.report_failure(str(error))
            raise
        finally:
            self._cleanup.close()
            if self._inspected:
                self._inspected.close()

    def _is_over(self, assignment: Assignment) -> bool:
        took_part = self._workshop and assignment.spec and self._workshop.serves(assignment.spec)
        return assignment.has_ended and bool(took_part or self._until_done)

    def _turn(self) -> None:
        link = self._link
        link.changed.clear()
        self._pulse.beats += 1
        if link.error:
            raise link.error
        assignment = link.assignment
        started = time.monotonic()
        collected = False
        if assignment.spec and not assignment.outcome:
            if not (self._workshop and self._workshop.serves(assignment.spec)):
                self._cleanup.close()
                self._workshop = None
                self._workshop = Workshop(assignment.spec, self._pulse, self._inspected)
                self._inspected = None
                timeout = self._workshop.plan.config.env.timeout
                self._cleanup.enter_context(watching(self._pulse, timeout))
                self._cleanup.callback(self._workshop.close)
                log.info("Taking part in run %s", assignment.spec.id)
            self._follow_leases(self._workshop, assignment)
            collected = self._collect(self._workshop, assignment)
        # A job gets as much time as collecting took, so that neither can hold up the other.
        worked = self._work(assignment, max(time.monotonic() - started, _JOB_TURN_SECONDS))
        if self._workshop:
            self._report_faults(self._workshop.drain_faults())
        if not (collected or worked):
            link.changed.wait(_IDLE_SECONDS)
            metrics.WAIT_TIME.inc(time.monotonic() - started)

    def _follow_leases(self, workshop: Workshop, assignment: Assignment) -> None:
        held = {index: slot.lease.id for index, slot in workshop.slots.items()}
        if held != {index: lease.id for index, lease in assignment.leases.items()}:
            if recalled := held.keys() - assignment.leases.keys():
                self._link.flush()
                for index in recalled:
                    workshop.give_up(index)
            self._link.hold(assignment.leases)
            for index, lease in assignment.leases.items():
                if held.get(index) != lease.id:
                    workshop.take(lease, assignment.epoch)
            log.info("Holding slots %s", sorted(workshop.slots))
            metrics.SLOTS.set(len(workshop.slots))
        for index, slot in workshop.slots.items():
            slot.follow(assignment.epoch, assignment.leases[index])

    def _collect(self, workshop: Workshop, assignment: Assignment) -> bool:
        # Only the slots that are furthest behind, so that all soon share one round and one batch.
        sequence = min((slot.sequence for slot in workshop.slots.values()), default=None)
        if sequence is None or sequence >= assignment.credit or assignment.weights is None:
            return False
        weights = assignment.weights

        def newest() -> Weights:
            nonlocal weights
            now = self._link.assignment
            if now.spec is assignment.spec and now.weights is not None:
                weights = now.weights
            return weights

        slots = [slot for slot in workshop.slots.values() if slot.sequence == sequence]
        blocks = workshop.collector.collect(slots, newest)
        self._link.insert(workshop.spec.id, blocks, workshop.plan.layout.block_bytes)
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
            self._link.report_result(self._job.id, end.value)
            self._job_steps = None
            metrics.JOBS.inc()
        metrics.JOB_TIME.inc(time.monotonic() - started)
        return True

    def _steps_of(self, leased: LeasedJob, actor_index: int) -> Generator[object, None, JobResult]:
        kind = leased.job.WhichOneof("kind")
        if kind == "inspect":
            return self._inspect(EnvConfig.model_validate_json(leased.job.inspect.env))
        if kind == "evaluate" and self._workshop:
            seeds = leased.job.evaluate.seeds
            return (yield from self._workshop.evaluate(seeds, leased.weights, actor_index))
        if kind == "trial" and self._workshop:
            return (yield from self._workshop.trial(leased.job.trial, leased.weights, actor_index))
        if kind == "film" and self._workshop:
            seed = leased.job.film.seed
            return (yield from self._workshop.film(seed, leased.weights, actor_index))
        return JobResult(error="An actor was given a job that it does not know. Upgrade it.")

    def _inspect(self, config: EnvConfig) -> JobResult:
        self._cleanup.close()
        self._workshop = None
        try:
            with watching(self._pulse, config.timeout):
                if self._inspected:
                    self._inspected.close()
                    self._inspected = None
                copies = self._inspected = make_copies(EnvFactory(config), 0, 1, self._pulse)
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
            self._link.report_faults(faults)
