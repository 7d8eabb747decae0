"""Makes an actor's copies of the environment: in its own process, or each in a worker."""

from repertory.agent.plan import Plan
from repertory.config.scenarios import in_scenario
from repertory.config.schema import NO_ENV
from repertory.envs.make.factory import EnvFactory
from repertory.envs.step.copies import Copies, make_copies, require_spaces
from repertory.envs.step.vector import VectorCopies
from repertory.envs.step.workers import WorkerCopies, WorkerPool
from repertory.errors import InputError
from repertory.system.poller import Poller
from repertory.system.seeds import making_seed
from repertory.system.watchdog import Heartbeat


class CopyMaker:
    def __init__(
        self,
        plan: Plan,
        poller: Poller,
        heartbeat: Heartbeat,
        inspected: Copies | None,
        has_crashed: bool,
    ) -> None:
        """`inspected` is the only copy of a single-instance environment, if it is made already."""
        if plan.config.env.spaces is not None:
            raise InputError(
                "This run's simulators are outside. Give the actor --listen HOST:PORT."
            )
        wanted = plan.config.collect.workers
        self.uses_workers = wanted is True or (wanted == "auto" and has_crashed)
        self.pools: dict[str | None, WorkerPool] = {}
        """One pool for each scenario, and one under None for the usual environment."""
        self._may_move = wanted == "auto"
        self.plan, self._poller, self.heartbeat = plan, poller, heartbeat
        self._inspected = inspected
        self._factories: dict[str | None, EnvFactory] = {}
        if plan.config.env.id != NO_ENV:
            self._factory(None)  # So that an actor that lacks the code says so at once.

    @property
    def may_move(self) -> bool:
        """Whether the copies are in this process, and may still be moved to workers."""
        return self._may_move and not self.uses_workers

    @property
    def is_closing_workers(self) -> bool:
        return any(pool.is_closing_workers for pool in self.pools.values())

    def make(self, first_index: int, count: int, scenario: str | None = None) -> Copies:
        if not self.uses_workers:
            return self.make_here(first_index, count, scenario)
        if scenario not in self.pools:
            factory, spaces = self._factory(scenario), self.plan.spaces
            self.pools[scenario] = WorkerPool(factory, spaces, self._poller, self.heartbeat)
        lockstep = self.plan.config.lockstep
        return WorkerCopies(self.pools[scenario], first_index, count, lockstep, in_step=lockstep)

    def make_here(self, first_index: int, count: int, scenario: str | None = None) -> Copies:
        factory = self._factory(scenario)
        copies = self._inspected or make_copies(factory, first_index, count, self.heartbeat)
        self._inspected = None
        self._may_move &= not isinstance(copies, VectorCopies)
        require_spaces(copies, self.plan.spaces, factory.config.id)
        return copies

    def close(self) -> None:
        for part in filter(None, [self._inspected, *self.pools.values()]):
            part.close()
        self._inspected, self.pools = None, {}

    def _factory(self, scenario: str | None) -> EnvFactory:
        if scenario not in self._factories:
            plan, seed = self.plan, making_seed(self.plan.config.seed)
            config = plan.config if scenario is None else in_scenario(plan.config, scenario)
            # A native vector form has no reset of each copy, at which to assign attributes.
            seeds_each = bool(plan.mode.job_episodes or config.curriculum)
            self._factories[scenario] = EnvFactory(
                config.env, seeds_each=seeds_each, first_seed=seed
            )
        return self._factories[scenario]
