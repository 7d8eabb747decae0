"""Makes an actor's copies of the environment: in its own process, or each in a worker."""

from repertory.agent.plan import Plan
from repertory.envs.copies import Copies, make_copies, require_spaces
from repertory.envs.factory import EnvFactory
from repertory.envs.vector import VectorCopies
from repertory.envs.workers import WorkerCopies, WorkerPool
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
        self.pool: WorkerPool | None = None
        self._may_move = wanted == "auto"
        self._plan, self._poller, self._heartbeat = plan, poller, heartbeat
        self._inspected = inspected
        seed = making_seed(plan.config.seed)
        self._factory = EnvFactory(plan.config.env, seeds_each=bool(plan.trials), first_seed=seed)

    @property
    def may_move(self) -> bool:
        """From this process to workers."""
        return self._may_move and not self.uses_workers

    @property
    def is_closing_workers(self) -> bool:
        return self.pool is not None and self.pool.is_closing_workers

    def make(self, first_index: int, count: int) -> Copies:
        plan, lockstep = self._plan, self._plan.config.lockstep
        if self.uses_workers:
            if self.pool is None:
                self.pool = WorkerPool(self._factory, plan.spaces, self._poller, self._heartbeat)
            return WorkerCopies(self.pool, first_index, count, waits=lockstep, in_step=lockstep)
        copies = self._inspected or make_copies(self._factory, first_index, count, self._heartbeat)
        self._inspected = None
        self._may_move &= not isinstance(copies, VectorCopies)
        require_spaces(copies, plan.spaces, plan.config.env.id)
        return copies

    def close(self) -> None:
        for part in filter(None, [self._inspected, self.pool]):
            part.close()
        self._inspected = self.pool = None
