"""Decides when a learner that would idle makes a spare update."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from repertory.agent.plan import Plan

_KEPT_ROUNDS = 2
"""Steps arrive in lumps of up to a round, whose allowance is spent before the next comes."""
_ROUNDING = 1e-9


class SpareTime:
    """Each update that is due allows some spare ones, up to `algo.max_updates_per_step`.

    Little of that allowance is kept. So a learner that has long been busy makes no long burst, and
    one whose simulator pauses soon pauses too.
    """

    def __init__(self, plan: Plan, free_cores: Callable[[], int]) -> None:
        layout = plan.layout
        round_fetches = (
            layout.slots * layout.block_rows * layout.spec.limiter.ratio / layout.fetch_rows
        )
        self._for_each_due = plan.spare_fetches
        self._most = 1 + self._for_each_due * max(_KEPT_ROUNDS * round_fetches, 1)
        self._allowance = 0.0
        self._free_cores = free_cores

    def earn(self) -> None:
        """Notes an update that was due."""
        self._allowance = min(self._allowance + self._for_each_due, self._most)

    def allows_update(self) -> bool:
        return self._allowance + _ROUNDING >= 1 and self._free_cores() > 0

    @contextmanager
    def updating(self) -> Iterator[None]:
        """Spends the allowance of one update, and keeps its threads to the free cores."""
        self._allowance -= 1
        threads = torch.get_num_threads()
        torch.set_num_threads(max(min(threads, self._free_cores()), 1))
        try:
            yield
        finally:
            torch.set_num_threads(threads)
