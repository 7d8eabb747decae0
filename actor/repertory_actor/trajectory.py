"""Records one stream row by row, and cuts it into segments."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from repertory.agent.plan import Plan
from repertory.experience.rows import FIRST, Array, Rows, is_step
from repertory.planning.kinds import kind_of
from repertory.spaces.agent import Observations
from repertory.v1.experience_pb2 import Report
from repertory_actor.blocks import Segmenter, collected_dtype, mark_steps


@dataclass(frozen=True)
class Segment:
    rows: Rows
    """[1, rows]"""
    report: Report


class TrajectoryBuffer:
    def __init__(self, plan: Plan, deliver: Callable[[Segment], None]) -> None:
        """`plan` has one stream in a block."""
        self._plan = plan
        self._deliver = deliver
        self._segmenter, self._statistics = Segmenter(plan), kind_of(plan.spaces).statistics(plan)
        self._rows = np.zeros(plan.layout.spec.block_length + 1, collected_dtype(plan))
        self._columns = {name: self._rows[name] for name in self._rows.dtype.names or ()}
        self._remembered = [f.name for f in plan.decisions] + ["state"] * bool(plan.state_size)
        self._row = -1
        self._undelivered = 0
        self._oldest: int | None = None

    def observe(self, shown: Observations, flags: int, reward: float) -> None:
        """Starts a row. `reward` is what led to it."""
        columns, row = self._columns, self._row + 1
        if row:
            columns["reward"][row - 1] = reward
        self._undelivered += not flags & FIRST
        for name, value in shown.items():
            columns[name][row] = value[0]
        columns["flags"][row], self._row = flags, row
        if row == len(self._rows) - 1:
            self._cut()

    def decide(self, outputs: Mapping[str, Array], index: int, version: int) -> None:
        """Completes the row, from a batch of the policy's outputs."""
        for name in self._remembered:
            self._columns[name][self._row] = outputs[name][index]
        self._columns["version"][self._row] = version
        if self._oldest is None:
            self._oldest = version

    def close(self) -> None:
        """Delivers every step. The rest of a segment is filled with episodes that have none."""
        while self._undelivered:
            self._rows[self._row + 1 :] = self._rows[self._row]
            self._columns["flags"][self._row + 1 :] = FIRST
            self._columns["reward"][self._row :] = 0
            self._cut()

    def _cut(self) -> None:
        rows = self._rows
        void = mark_steps(self._columns["flags"][:, None]).T
        segment = self._segmenter.cut(rows[None].copy(), void)
        report = self._statistics.report(segment)
        report.steps = int(is_step(segment["flags"][:, self._plan.layout.new_rows]).sum())
        newest = int(self._columns["version"].max())
        report.version, self._oldest = newest if self._oldest is None else self._oldest, None
        rows[0], self._row = rows[-1], 0
        self._undelivered -= report.steps
        if report.steps:
            self._deliver(Segment(segment, report))
