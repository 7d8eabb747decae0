"""The actor's loop: follow the assignment, collect on credit, and share the time with a job."""

import logging
import threading
import time
from collections.abc import Generator
from contextlib import ExitStack

from repertory.config.schema import EnvConfig
from repertory.envs.check.probe import found_spaces, probe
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
        """It serves each replay service given, which are shards of one run.

        Without `until_done`, it waits for the next run if one was over before it came.
        """
        self._poller, self._heartbeat = Poller(), Heartbeat()
        self._until_done = until_done
        self._shards = [
            _Shard(replay, self._poller, self._heartbeat, allows_edits, has_crashed)
            for replay in replays
        ]
        self._reported_at, self._idle_seconds = time.monotonic(), 0.0

    def run(self, stop: threading.Event) -> bool:
        """Returns True when the run is over, and False when told to stop."""
        PROBES.follow(lambda: self._heartbeat.beats)
        with ExitStack() as cleanup:
            cleanup.callback(self._poller.close)
            for shard in self._shards:
                cleanup.callback(shard.close)
            while not ((is_over := self._is_over()) or stop.is_set()):
                self._heartbeat.beats += 1
                self._wait(0 if sum(shard.turn() for shard in self._shards) else _IDLE_SECONDS)
            self._hand_in()
            self._report()
            return is_over

    def _hand_in(self) -> None:
        deadline, owing = time.monotonic() + HAND_IN_SECONDS, self._shards
        while (owing := [s for s in owing if not s.hand_in()]) and time.monotonic() < deadline:
            self._heartbeat.beats += 1
            self._wait(_IDLE_SECONDS)

    def _is_over(self) -> bool:
        return all(shard.is_over(self._until_done) for shard in self._shards)

    def _wait(self, timeout: float) -> None:
        started = time.monotonic()
        self._poller.poll(timeout)
        now = time.monotonic()
        self._idle_seconds += (now - started) * bool(timeout)
        if now - self._reported_at > _REPORT_SECONDS:
            self._report()

    def _report(self) -> None:
        now = time.monotonic()
        for shard in self._shards:
            shard.report(now - self._reported_at)
        metrics.WAIT_TIME.inc(self._idle_seconds)
        contexts = [shard.context for shard in self._shards if shard.context]
        metrics.SLOTS.set(sum(context.slots for context in contexts))
        metrics.WORKERS.set(
            sum(len(pool.workers) for c in contexts for pool in c.maker.pools.values())
        )
        self._reported_at, self._idle_seconds = now, 0.0


class _Shard:
    """The actor's work for one replay service."""

    def __init__(
        self,
        replay: ReplayClient,
        poller: Poller,
        heartbeat: Heartbeat,
        allows_edits: bool,
        has_crashed: bool,
    ) -> None:
        self.context: RunContext | None = None
        self._replay, self._poller, self._heartbeat = replay, poller, heartbeat
        self._allows_edits, self._has_crashed = allows_edits, has_crashed
        self._cleanup = ExitStack()
        self._inspected: Copies | None = None
        self._job: LeasedJob | None = None
        self._job_steps: Generator[object, None, JobResult] | None = None
        self._owed_seconds = 0.0
        self._earlier_steps = 0
        replay.on_change = poller.wake

    def is_over(self, until_done: bool) -> bool:
        assignment, context = self._replay.assignment, self.context
        if not assignment.has_ended:
            return False
        return until_done or bool(context and assignment.spec and context.serves(assignment.spec))

    def turn(self) -> bool:
        """A step of collecting, and some of a job. False if there was nothing to do."""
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
                self._replay.report_failure(str(error))
            raise

    def hand_in(self) -> bool:
        """For an actor that leaves. False while it has steps that the run could still take."""
        assignment, context = self._replay.assignment, self.context
        if assignment.outcome or not (self._replay.is_connected and context and assignment.spec):
            return True
        return not context.serves(assignment.spec) or context.hand_in(assignment)

    def report(self, seconds: float) -> None:
        if context := self.context:
            context.settle_leases()
            self._report_faults(context.drain_faults())
            self._replay.steps_taken = self._earlier_steps + context.steps_taken
            self._replay.copies_failure = context.copies_failure
            delayed = context.drain_delay() / seconds
            self._replay.delay_share += 0.2 * (delayed - self._replay.delay_share)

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
        used_workers, has_stepped = maker.uses_workers, self.context.collect(assignment)
        if maker.uses_workers != used_workers:
            self._job = None  # Its copies have been closed, so it starts again.
        return has_stepped

    def _join_run(self, spec: RunSpec) -> None:
        self._leave_run()
        plan = plan_in(spec, self._allows_edits)
        maker = CopyMaker(plan, self._poller, self._heartbeat, self._inspected, self._has_crashed)
        self.context = RunContext(spec, plan, self._replay, maker, self._heartbeat)
        self._inspected, self._earlier_steps = None, self._replay.steps_taken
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
        try:
            while (
                time.monotonic() - started < self._owed_seconds
                and next(self._job_steps) is not None
            ):
                has_worked = True
        except StopIteration as end:
            self._replay.report_result(job.id, end.value)
            # An inspection forgets the job, and would be repeated until the service withdraws it.
            self._job, self._job_steps, has_worked = job, None, True
            metrics.JOBS.inc()
        self._owed_seconds -= (seconds := time.monotonic() - started)
        metrics.JOB_TIME.inc(seconds)
        return has_worked

    def _steps_of(self, leased: LeasedJob, actor_index: int) -> Generator[object, None, JobResult]:
        kind = leased.job.WhichOneof("kind")
        if kind == "inspect":
            return self._inspect(leased.job.inspect)
        if kind == "evaluate" and self.context:
            job = leased.job.evaluate
            return (yield from self.context.evaluate(job, leased.weights, actor_index))
        if kind == "attributes" and self.context:
            return self.context.try_attributes(leased.job.attributes.values, actor_index)
        if kind == "trial" and self.context:
            return (yield from self.context.trial(leased.job.trial, leased.weights, actor_index))
        if kind == "film" and self.context:
            seed = leased.job.film.seed
            return (yield from self.context.film(seed, leased.weights, actor_index))
        return JobResult(error="An actor was given a job that it does not know. Upgrade it.")

    def _inspect(self, job: InspectJob) -> JobResult:
        config = EnvConfig.model_validate_json(job.env)
        self._leave_run()
        try:
            with watching(self._heartbeat, config.timeout):
                if self._inspected:
                    self._inspected.close()
                    self._inspected = None
                factory = EnvFactory(config, first_seed=making_seed(job.seed))
                copies = self._inspected = make_copies(factory, 0, 1, self._heartbeat)
                self._report_faults((tried := probe(copies)).faults)
        except InputError as error:
            return JobResult(refusal=str(error))
        except RunError as error:
            return JobResult(error=str(error))
        spaces, codes = found_spaces(copies).json, tried.survey.codes
        return JobResult(inspection=Inspection(spaces=spaces, streams=len(copies), codes=codes))

    def _report_faults(self, faults: list[str]) -> None:
        if faults:
            log.warning("%s. It was rebuilt.", faults[-1].rstrip("."))
            metrics.FAULTS.inc(len(faults))
            self._replay.report_faults(faults)
