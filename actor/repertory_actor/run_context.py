"""All that an actor builds for one run: the policy, its slots' copies, and copies for jobs."""

import logging
from collections.abc import Generator
from contextlib import closing
from functools import cached_property

from repertory.agent.code_hashes import difference
from repertory.agent.plan import Plan
from repertory.config.scenarios import in_scenario
from repertory.config.schema import LONGEST_EPISODE
from repertory.envs.attributes import read_attributes
from repertory.envs.check.attributes import try_attributes
from repertory.envs.step.copies import Copies
from repertory.envs.step.pace import Pace
from repertory.envs.step.vector import VectorCopies
from repertory.errors import InputError, RepertoryError, RunError
from repertory.evaluation.film import film
from repertory.evaluation.play import MAX_WAVE
from repertory.evaluation.scores import as_message, score
from repertory.planning.resolve import stored_plan
from repertory.system.machine import queued_seconds
from repertory.system.watchdog import Heartbeat
from repertory.v1.run_pb2 import EvaluateJob, JobResult, RunSpec, TrialJob, Weights
from repertory_actor.block_writer import BlockWriter
from repertory_actor.copy_maker import CopyMaker
from repertory_actor.local_copies import LocalCopies
from repertory_actor.replay_client import Assignment, ReplayClient
from repertory_actor.trials import Trials

log = logging.getLogger(__name__)

_PACE_SECONDS = 2.0


def plan_in(spec: RunSpec, allows_edits: bool) -> Plan:
    plan = stored_plan(spec.config, spec.spaces)
    if problem := difference(plan.config, spec.code):
        if not allows_edits:
            raise InputError(problem)
        log.warning("%s", problem)  # On one machine, an edit to a file should not end a run.
    return plan


class RunContext:
    def __init__(
        self,
        spec: RunSpec,
        plan: Plan,
        replay: ReplayClient,
        maker: CopyMaker,
        heartbeat: Heartbeat,
    ) -> None:
        self.spec, self.plan, self.maker = spec, plan, maker
        self._replay, self._heartbeat = replay, heartbeat
        self._evaluating = plan.acting(on_device=True)
        self._job_copies: tuple[tuple[int, str | None], Copies] | None = None
        self._followed: Assignment | None = None
        self._queued = 0.0
        self._writer = BlockWriter(plan, spec.id, replay) if plan.collects else None
        self._copies = LocalCopies(plan, self._writer, spec.first_slot) if self._writer else None

    @cached_property
    def _trials(self) -> Trials:
        return Trials(self.plan)

    @property
    def steps_taken(self) -> int:
        return self._writer.steps + self._copies.open_steps if self._writer and self._copies else 0

    def serves(self, spec: RunSpec) -> bool:
        return spec is self.spec or spec == self.spec

    def collect(self, assignment: Assignment) -> bool:
        """Takes one step with the copies that are ready. False if none is."""
        if (copies := self._copies) is None:
            return False
        try:
            if assignment is not self._followed:
                self._follow(copies, assignment)
            has_stepped = assignment.weights is not None and copies.advance()
        except RunError as error:
            # In one process, a copy that cannot work takes all the others with it.
            if not (self.maker.may_move and self.plan.config.collect.streams > 1):
                raise
            self.move_to_workers(str(error).partition("\n")[0].rstrip(":"))
            return True
        if (pace := copies.pace) is None or pace.seconds > _PACE_SECONDS:
            if self.maker.may_move:
                self._judge(pace)
            copies.pace = Pace() if self.maker.may_move else None
        return has_stepped

    def hand_in(self, assignment: Assignment) -> bool:
        """Takes no more steps, and sends those that were taken. False while some are to come."""
        return self._copies is None or self._copies.hand_in(assignment)

    def _judge(self, pace: Pace | None) -> None:
        """A step that releases the GIL waits for our other threads, which may wait for a core."""
        before, self._queued = self._queued, queued_seconds()
        if pace:
            pace.waiting = max(pace.waiting - max(self._queued - before, 0), 0)
            if pace.is_slow(margin=2):
                self.move_to_workers(f"A step takes {1000 * pace.seconds / pace.steps:.1f} ms")

    def move_to_workers(self, cause: str) -> None:
        """Every copy is made anew, and so starts a new episode."""
        log.warning("%s. Each copy now gets a worker process.", cause.rstrip("."))
        self.close()
        self.maker.uses_workers = True

    def settle_leases(self) -> None:
        """Slots are passed on only once their copies, which may own a port, have been closed."""
        if self._followed and not self.maker.is_closing_workers:
            self._replay.hold(self._followed.leases)

    def _follow(self, copies: LocalCopies, assignment: Assignment) -> None:
        assert self._writer is not None
        leases, maker = assignment.leases, self.maker
        self._writer.follow(assignment)
        copies.attributes = assignment.attributes
        if copies.leases != {index: lease.id for index, lease in leases.items()}:
            for index in copies.leases.keys() - leases.keys():
                copies.give_up(index)
            self._replay.hold({**self._replay.holding, **leases})
            one_by_one = maker.uses_workers and not self.plan.config.lockstep
            for index, lease in leases.items():
                if copies.leases.get(index) != lease.id:
                    copies.take(lease, assignment.epoch, maker.make, one_by_one)
            log.info("Holding slots %s", sorted(leases))
        if assignment.weights:
            copies.collector.use(assignment.weights, assignment.epoch)
        self._followed = assignment
        self.settle_leases()

    @property
    def slots(self) -> int:
        return len(self._copies.slots) if self._copies else 0

    def evaluate(
        self, job: EvaluateJob, weights: Weights, actor_index: int
    ) -> Generator[object, None, JobResult]:
        config, seeds = self.plan.config, job.seeds
        if (scenario := job.scenario if job.HasField("scenario") else None) is not None:
            config = in_scenario(config, scenario)
        copies = self._copies_for_jobs(actor_index, len(seeds), scenario)
        self._evaluating.load_encoded(weights.tensors)
        return as_message((yield from score(self.plan, self._evaluating, copies, seeds, config)))

    def try_attributes(self, values: str, actor_index: int) -> JobResult:
        if not self.plan.collects or self.plan.config.env.single_instance:
            return JobResult(refusal="This run has no training copies, or none to spare.")
        self._close_job_copies()  # The spare copy takes the index of the first.
        try:
            read_attributes(values)
            with closing(self.maker.make_here(self._first_job_index(actor_index), 1)) as copies:
                try_attributes(copies, values)
        except Exception as error:  # A property of the user's may raise anything.
            return JobResult(refusal=str(error) or repr(error))
        return JobResult()

    def trial(
        self, job: TrialJob, weights: Weights, actor_index: int
    ) -> Generator[object, None, JobResult]:
        copies = self._copies_for_jobs(actor_index)
        return JobResult(report=(yield from self._trials.play(job, weights, copies)))

    def film(
        self, seed: int, weights: Weights, actor_index: int
    ) -> Generator[object, None, JobResult]:
        config, index = self.plan.config, self._first_job_index(actor_index)
        self._close_job_copies()  # The filmed copy takes the index of the first.
        self._evaluating.load_encoded(weights.tensors)
        player = self._evaluating.player()
        limit = config.evaluation.max_episode_steps or LONGEST_EPISODE
        try:
            video = yield from film(
                config.env, self.plan.spaces, player, seed, limit, index, self._heartbeat
            )
        except RepertoryError as error:
            return JobResult(error=str(error))
        return JobResult(video=video)

    @property
    def copies_failure(self) -> str:
        return self._copies.failure if self._copies else ""

    def drain_delay(self) -> float:
        return self._copies.drain_delay() if self._copies else 0.0

    def drain_faults(self) -> list[str]:
        of_jobs = self._job_copies[1].faults.drain() if self._job_copies else []
        return (self._copies.drain_faults() if self._copies else []) + of_jobs

    def close(self) -> None:
        self._close_job_copies()
        self._followed = None
        if self._copies and self._writer:
            for index in list(self._copies.slots):
                self._copies.give_up(index)
            self._writer.forget_unsent()

    def _copies_for_jobs(
        self, actor_index: int, episodes: int = 0, scenario: str | None = None
    ) -> Copies:
        config, trials = self.plan.config, self.plan.trials
        held = self._job_copies[1] if self._job_copies else None
        is_resizable = isinstance(held, VectorCopies) and held.fixed_size is None
        count = min(config.evaluation.episodes, MAX_WAVE)
        may_grow = self.maker.uses_workers or is_resizable  # More copies cost these little.
        if may_grow:
            count = max(count, episodes)
        if trials:
            count = len(self.plan.trial_groups[0]) * trials.episodes
        count = min(count, config.collect.streams)
        first = 0 if config.env.single_instance else self._first_job_index(actor_index)
        if self._job_copies:
            made_for, copies = self._job_copies
            # A vector environment's episodes may depend on its size, as well as on their seeds.
            fits = len(copies) == count if is_resizable else len(copies) >= count
            if made_for == (first, scenario) and (fits or not may_grow):
                return copies
            self._close_job_copies()
        self._job_copies = (first, scenario), self.maker.make(first, count, scenario)
        return self._job_copies[1]

    def _first_job_index(self, actor_index: int) -> int:
        return self.plan.config.collect.streams * (1 + actor_index)

    def _close_job_copies(self) -> None:
        if self._job_copies:
            self._job_copies[1].close()
            self._job_copies = None
