"""All that an actor builds for one run: the policy, its slots' copies, and copies for jobs."""

import logging
from collections.abc import Generator, Sequence
from functools import cached_property

import torch

from repertory.agent.code_hashes import difference
from repertory.agent.plan import Plan
from repertory.envs.copies import Copies, make_copies, require_spaces
from repertory.envs.factory import EnvFactory
from repertory.envs.film import film
from repertory.envs.play import MAX_WAVE, play
from repertory.errors import InputError, RepertoryError
from repertory.planning.resolve import stored_plan
from repertory.system.watchdog import Heartbeat
from repertory.v1.experience_pb2 import Episodes
from repertory.v1.run_pb2 import JobResult, Lease, RunSpec, TrialJob, Weights
from repertory_actor.collector import Collector, Slot
from repertory_actor.trials import Trials

log = logging.getLogger(__name__)


def plan_in(spec: RunSpec, allows_edits: bool) -> Plan:
    plan = stored_plan(spec.config, spec.spaces)
    if problem := difference(plan.config, spec.code):
        if not allows_edits:
            raise InputError(problem)
        log.warning("%s", problem)  # On one machine, an edit to a file should not end a run.
    return plan


class RunContext:
    def __init__(
        self, spec: RunSpec, plan: Plan, heartbeat: Heartbeat, inspected: Copies | None
    ) -> None:
        """`inspected` is the only copy of a single-instance environment, if it is made already."""
        self.spec = spec
        self.plan = plan
        if self.plan.config.env.spaces is not None:
            raise InputError(
                "This run's simulators are outside. Give the actor --listen HOST:PORT."
            )
        self.slots: dict[int, Slot] = {}
        self._factory = EnvFactory(self.plan.config.env, seeds_each=bool(self.plan.trials))
        self._heartbeat = heartbeat
        self._inspected = inspected
        self._evaluating = self.plan.acting()
        self._job_copies: dict[int, Copies] = {}

    @cached_property
    def collector(self) -> Collector:
        return Collector(self.plan)

    @cached_property
    def _trials(self) -> Trials:
        return Trials(self.plan)

    def serves(self, spec: RunSpec) -> bool:
        return spec is self.spec or spec == self.spec

    def take(self, lease: Lease, epoch: int) -> None:
        """Starts new episodes, on the slot's old copies if it has any."""
        width = self.plan.config.collect.slot_streams
        if old := self.slots.get(lease.slot):
            copies = old.copies
        else:
            copies = self._make((self.spec.first_slot + lease.slot) * width, width)
        slot = self.slots[lease.slot] = Slot(self.plan, lease, epoch, copies, self.spec.first_slot)
        torch.manual_seed(slot.seeds[0])

    def give_up(self, index: int) -> None:
        self.slots.pop(index).copies.close()

    def evaluate(
        self, seeds: Sequence[int], weights: Weights, actor_index: int
    ) -> Generator[object, None, JobResult]:
        copies = self._copies_for_jobs(actor_index)
        limit = self.plan.config.evaluation.max_episode_steps
        self._evaluating.load_encoded(weights.tensors)
        scores = yield from play(copies, self._evaluating.player(), seeds, limit)
        scores = self.plan.scored(scores)
        episodes = Episodes(returns=scores.returns, lengths=scores.lengths)
        episodes.agent_returns.extend(value for agents in scores.agents for value in agents)
        return JobResult(episodes=episodes)

    def trial(
        self, job: TrialJob, weights: Weights, actor_index: int
    ) -> Generator[object, None, JobResult]:
        report = yield from self._trials.play(job, weights, self._copies_for_jobs(actor_index))
        return JobResult(report=report)

    def film(
        self, seed: int, weights: Weights, actor_index: int
    ) -> Generator[object, None, JobResult]:
        config, index = self.plan.config, self._first_job_index(actor_index)
        self._close_job_copies()  # The filmed copy takes the index of the first.
        self._evaluating.load_encoded(weights.tensors)
        player, limit = self._evaluating.player(), config.evaluation.max_episode_steps
        try:
            video = yield from film(
                config.env, self.plan.spaces, player, seed, limit, index, self._heartbeat
            )
        except RepertoryError as error:
            return JobResult(error=str(error))
        return JobResult(video=video)

    def drain_faults(self) -> list[str]:
        groups = [*(slot.copies for slot in self.slots.values()), *self._job_copies.values()]
        return [line for copies in groups for line in copies.faults.drain()]

    def close(self) -> None:
        for index in list(self.slots):
            self.give_up(index)
        self._close_job_copies()
        if self._inspected:
            self._inspected.close()

    def _copies_for_jobs(self, actor_index: int) -> Copies:
        config, trials = self.plan.config, self.plan.trials
        if actor_index not in self._job_copies:
            if config.env.single_instance and self._job_copies:
                return next(iter(self._job_copies.values()))
            self._close_job_copies()
            count = min(config.evaluation.episodes, MAX_WAVE)
            if trials:
                count = len(self.plan.trial_groups[0]) * trials.episodes
            first = 0 if config.env.single_instance else self._first_job_index(actor_index)
            self._job_copies[actor_index] = self._make(first, min(count, config.collect.streams))
        return self._job_copies[actor_index]

    def _first_job_index(self, actor_index: int) -> int:
        return self.plan.config.collect.streams * (1 + actor_index)

    def _make(self, first_index: int, count: int) -> Copies:
        copies = self._inspected or make_copies(self._factory, first_index, count, self._heartbeat)
        self._inspected = None
        require_spaces(copies, self.plan.spaces, self.plan.config.env.id)
        return copies

    def _close_job_copies(self) -> None:
        while self._job_copies:
            self._job_copies.popitem()[1].close()
