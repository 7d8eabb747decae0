"""The actor's loop: follow the assignment, collect on credit, and share the time with a job."""

import logging
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass, field

from repertory.config.schema import EnvConfig
from repertory.envs.check.probe import found_spaces, probe
from repertory.envs.check.time_limit import TimeLimit
from repertory.envs.make.factory import EnvFactory
from repertory.envs.step.copies import Copies, make_copies
from repertory.envs.step.workers import ForkServerLost
from repertory.errors import InputError, RunError
from repertory.service.health import PROBES
from repertory.system.poller import Poller
from repertory.system.seeds import making_seed
from repertory.system.watchdog import Heartbeat, watching
from repertory.v1.run_pb2 import Inspection, InspectJob, JobResult, RunSpec
from repertory_actor import metrics
from repertory_actor.copy_maker import CopyMaker
from repertory_actor.jobs import JobSteps
from repertory_actor.replay_client import HAND_IN_SECONDS, Assignment, LeasedJob, ReplayClient
from repertory_actor.run_context import RunContext, plan_in

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.1
_JOB_TURN_SECONDS = 0.005
_REPORT_SECONDS = 0.25


class Actor:
    def __init__(
        self,
        *replays: ReplayClient,
        until_done: bool = False,
        allows_edits: bool = False,
        has_crashed: bool = False,
    ) -> None:
        """Serves each of the `replays`, which are shards of one run.

        Without `until_done`, it waits for the next run if one was over before it came.
        """
        self._poller, self._heartbeat = Poller(), Heartbeat()
        self._until_done = until_done
        self._shards = []
        for replay in replays:
            replay.on_change = self._poller.wake
            shard = _Shard(replay, self._poller, self._heartbeat, allows_edits, has_crashed)
            self._shards.append(shard)
        self._reported_at = time.monotonic()

    def run(self, stop: threading.Event) -> bool:
        """Returns True when the run is over, and False when told to stop."""
        PROBES.follow(lambda: self._heartbeat.beats)
        with ExitStack() as cleanup:
            cleanup.callback(self._poller.close)
            for shard in self._shards:
                cleanup.callback(shard.close)
            while not (is_over := self._is_over()) and not stop.is_set():
                has_worked = [shard.turn() for shard in self._shards]
                self._wait(0 if any(has_worked) else _IDLE_SECONDS)
            self._hand_in()
            self._report()
            return is_over

    def _hand_in(self) -> None:
        deadline, owing = time.monotonic() + HAND_IN_SECONDS, self._shards
        while True:
            owing = [shard for shard in owing if not shard.hand_in()]
            if not owing or time.monotonic() >= deadline:
                return
            self._wait(_IDLE_SECONDS)

    def _is_over(self) -> bool:
        return all(shard.is_over(self._until_done) for shard in self._shards)

    def _wait(self, timeout: float) -> None:
        self._heartbeat.beats += 1
        started = time.monotonic()
        self._poller.poll(timeout)
        now = time.monotonic()
        if timeout:
            metrics.WAIT_TIME.inc(now - started)
        if now - self._reported_at > _REPORT_SECONDS:
            self._report()

    def _report(self) -> None:
        now = time.monotonic()
        for shard in self._shards:
            shard.report(now - self._reported_at)
        contexts = [shard.context for shard in self._shards if shard.context]
        metrics.SLOTS.set(sum(context.slots for context in contexts))
        pools = [pool for context in contexts for pool in context.maker.pools.values()]
        metrics.WORKERS.set(sum(len(pool.workers) for pool in pools))
        self._reported_at = now


@dataclass
class _Shard:
    """The actor's work for one replay service."""

    _replay: ReplayClient
    _poller: Poller
    _heartbeat: Heartbeat
    _allows_edits: bool
    _has_crashed: bool
    context: RunContext | None = None
    _cleanup: ExitStack = field(default_factory=ExitStack)
    _inspected: Copies | None = None
    _job: LeasedJob | None = None
    _job_steps: JobSteps | None = None
    _owed_seconds: float = 0.0
    """The time that the job is owed, or has overdrawn if it is negative."""

    def is_over(self, until_done: bool) -> bool:
        assignment, context = self._replay.assignment, self.context
        if not assignment.has_ended:
            return False
        return until_done or bool(context and context.serves(assignment.spec))

    def turn(self) -> bool:
        """Takes a step of collecting and some of a job, and returns whether there was any work."""
        if self._replay.error:
            raise self._replay.error
        assignment, started = self._replay.assignment, time.monotonic()
        try:
            has_collected = self._collect(assignment)
            # A job gets as much time as collecting takes, so that neither can hold up the other.
            self._owed_seconds = min(self._owed_seconds, 0) + time.monotonic() - started
            return self._work(assignment, has_collected) or has_collected
        except ForkServerLost as error:
            assert self.context is not None
            self.context.move_to_workers(str(error))
            self.context.maker.close()
            self._job = None
            return True
        except RunError as error:
            # An actor that cannot even import the environment is itself what is wrong.
            if self.context:
                self._replay.report(failure=str(error))
            raise

    def hand_in(self) -> bool:
        """Sends the last steps, and returns False while it has some that the run could take."""
        assignment, context = self._replay.assignment, self.context
        if assignment.outcome or not (self._replay.is_connected and context):
            return True
        return not context.serves(assignment.spec) or context.hand_in(assignment)

    def report(self, seconds: float) -> None:
        if context := self.context:
            context.report(seconds)
            self._report_faults(context.drain_faults())

    def close(self) -> None:
        self._leave_run()
        if self._inspected:
            self._inspected.close()

    def _collect(self, assignment: Assignment) -> bool:
        if not assignment.spec or assignment.outcome:
            return False
        if not (self.context and self.context.serves(assignment.spec)):
            self._join_run(assignment.spec)
        assert self.context is not None
        maker = self.context.maker
        for pool in maker.pools.values():
            pool.watch()
        if assignment.is_draining:
            if self._replay.owes_steps(assignment) and self.context.hand_in(assignment):
                self._replay.report_drained(assignment)
            return False
        used_workers = maker.uses_workers
        has_stepped = self.context.collect(assignment)
        if maker.uses_workers != used_workers:
            self._job = None  # Its copies have been closed, so it starts again.
        return has_stepped

    def _join_run(self, spec: RunSpec) -> None:
        self._leave_run()
        plan = plan_in(spec, self._allows_edits)
        maker = CopyMaker(plan, self._poller, self._heartbeat, self._inspected, self._has_crashed)
        self.context = RunContext(spec, maker, self._replay)
        self._inspected = None
        PROBES.allow(plan.config.env.timeout)
        self._cleanup.enter_context(watching(self._heartbeat, plan.config.env.timeout))
        self._cleanup.callback(maker.close)
        self._cleanup.callback(self.context.close)
        log.info("Taking part in run %s", spec.id)

    def _leave_run(self) -> None:
        self._cleanup.close()
        self.context = self._job = None

    def _work(self, assignment: Assignment, shares_time: bool) -> bool:
        if assignment.job is not self._job:
            self._job, self._job_steps = assignment.job, None
            if assignment.job:
                self._job_steps = self._steps_of(assignment.job, assignment.actor_index)
        if not (self._job and self._job_steps):
            return False
        job, has_worked, started = self._job, False, time.monotonic()
        if not shares_time:
            self._owed_seconds = _JOB_TURN_SECONDS
        deadline = started + self._owed_seconds
        try:
            while time.monotonic() < deadline and next(self._job_steps) is not None:
                has_worked = True
        except StopIteration as end:
            self._replay.report(results={job.id: end.value})
            # An inspection forgets the job, and would be repeated until the service withdraws it.
            self._job, self._job_steps, has_worked = job, None, True
            metrics.JOBS.inc()
        seconds = time.monotonic() - started
        self._owed_seconds -= seconds
        metrics.JOB_TIME.inc(seconds)
        return has_worked

    def _steps_of(self, leased: LeasedJob, actor_index: int) -> JobSteps:
        if leased.job.HasField("inspect"):
            return self._inspect(leased.job.inspect)
        if self.context is None:
            return JobResult(error="An actor was given a job before it had joined the run.")
        return (yield from self.context.jobs.run(leased.job, leased.weights, actor_index))

    def _inspect(self, job: InspectJob) -> JobResult:
        config = EnvConfig.model_validate_json(job.env)
        self._leave_run()
        limit = TimeLimit(config)
        PROBES.allow(limit.seconds())
        try:
            with watching(self._heartbeat, limit.seconds):
                if self._inspected:
                    self._inspected.close()
                    self._inspected = None
                with limit.timing():
                    factory = EnvFactory(config, first_seed=making_seed(job.seed))
                    copies = self._inspected = make_copies(factory, 0, 1, self._heartbeat)
                tried = probe(copies, limit=limit)
                self._report_faults(tried.faults)
        except InputError as error:
            return JobResult(refusal=str(error))
        except RunError as error:
            return JobResult(error=str(error))
        inspection = Inspection(
            spaces=found_spaces(copies).json,
            streams=len(copies),
            codes=tried.survey.codes,
            longest_seconds=limit.longest,
            agent_limit=tried.agent_limit or 0,
        )
        return JobResult(inspection=inspection)

    def _report_faults(self, faults: list[str]) -> None:
        if faults:
            log.warning("%s. It was rebuilt.", faults[-1].rstrip("."))
            metrics.FAULTS.inc(len(faults))
            self._replay.report(faults=faults)
