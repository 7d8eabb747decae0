"""Records some streams that step together, and cuts their rows into segments."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from time import monotonic

import numpy as np
from gymnasium.spaces import Box

from repertory.agent.plan import Plan
from repertory.agent.statistics import EpisodeStatistics, add_totals
from repertory.agent.transforming import Transforms
from repertory.envs.outputs.actions_taken import correction_size
from repertory.envs.outputs.infos import Infos
from repertory.envs.outputs.step_numbers import StepNumbers
from repertory.experience.rows import CORRECTED, FINAL, FIRST, IDLE, STEP, Array, Rows
from repertory.planning.kinds import kind_of
from repertory.spaces.agent import Observations
from repertory.spaces.residual import summed, unsummed
from repertory.v1.experience_pb2 import CopyRate, Report
from repertory_actor.blocks import Segmenter, collected_dtype, mark_steps
from repertory_actor.step_rate import StepRate

_WAIT_SECONDS, _LEAST_FILLED = 10.0, 0.25
"""A buffer's segment is sent after so long, if this share of it is filled."""
_LONGEST_WAIT_SECONDS = 60.0
"""An emptier one waits this long, since its padding takes the room of steps."""


@dataclass(frozen=True)
class Segments:
    rows: Rows
    """[streams, rows]"""
    report: Report
    epoch: int
    """Of the weights that took the first step."""
    rate: CopyRate | None = None


class TrajectoryBuffer:
    def __init__(
        self,
        plan: Plan,
        streams: int,
        infos: Infos,
        deliver: Callable[[Segments], None],
        rate: StepRate | None = None,
    ) -> None:
        """Without a `rate`, its rows have a weight of 1."""
        self.row = -1
        """The newest, which has an observation, and perhaps no action yet."""
        self.epoch = 0
        self.version: int | None = None
        """Of the weights that took the segment's first step."""
        self.attributes_version = self._attributes_at_start = 0
        """What all the episodes under way began with."""
        self._plan, self._infos, self._deliver = plan, infos, deliver
        self._rate = rate
        amendment = kind_of(plan.spaces).amendment
        self._amend = amendment(plan, streams) if amendment else None
        self._transforms = Transforms(plan)
        self._segmenter = Segmenter(plan, streams)
        self._statistics = EpisodeStatistics(plan, streams, self._transforms)
        self._last_row = plan.layout.spec.block_length
        # Only a buffer can use steps sooner. A queue's batch would be mostly padding.
        self._is_timed = not plan.layout.is_queue and plan.layout.spec.in_arrival_order
        self._began = math.inf
        self._rows = np.zeros((streams, self._last_row + 1), collected_dtype(plan))
        self._corrected: list[tuple[int, int]] = []
        """Streams and rows. Until a segment is cut, the flag's bit means IDLE."""
        self._numbers = StepNumbers(infos.episodes, plan.info_keys, self._rows.shape)
        # Time-major views, so that a row of all streams is one index.
        columns = {name: self._rows[name].swapaxes(0, 1) for name in self._rows.dtype.names or ()}
        self._flags = columns["flags"]
        self._reward = columns["reward"]
        self._versions = columns["version"]
        stacked = {leaf.name for leaf in plan.spaces.leaves} if plan.spaces.stack else set()
        self._observed = [
            (f.name, columns[f.name], f.name in stacked) for f in plan.spaces.stored_fields
        ]
        decided = [field.name for field in plan.decisions]
        if plan.state_size:
            decided.append("state")
        self._decided = [(name, columns[name]) for name in decided]

    @property
    def open_steps(self) -> int:
        """Those that are in no segment yet."""
        before, after = self._flags[: max(self.row, 0)], self._flags[1 : self.row + 1]
        return int(np.count_nonzero((before & FINAL == 0) & (after & (FIRST | IDLE) == 0)))

    @property
    def is_in_episode(self) -> bool:
        """The next row can complete a step."""
        return self.row >= 0 and not (self._flags[self.row] & FINAL).all()

    def observe(self, observations: Observations, flags: Array, reward: Array | float) -> None:
        """Starts a row. `reward` is what led to it."""
        row = self.row = self.row + 1
        if row:
            self._reward[row - 1] = reward
        else:
            self._attributes_at_start = self.attributes_version
            if self._rate:
                self._rate.start()
        if self._numbers.keys:
            self._numbers.follow(row, flags)
        for name, column, is_stacked in self._observed:
            column[row] = observations[name][:, -1] if is_stacked else observations[name]
        self._flags[row] = flags
        if row == self._last_row:
            self._cut()
        elif self._is_timed and self._is_overdue():
            self.cut_short()

    def decide(self, outputs: Mapping[str, Array], part: slice, epoch: int, version: int) -> None:
        """Completes the row, from its part of a batch of the policy's outputs."""
        for name, column in self._decided:
            column[self.row] = outputs[name][part]
        self._versions[self.row] = version
        if self.version is None:
            self.epoch, self.version = epoch, version
            self._began = monotonic()  # A wait for credit has kept no step waiting.

    def correct(self, stream: int, taken: Array) -> None:
        """Notes the action that the newest row really led to, before its outcome is observed."""
        spaces, row = self._plan.spaces, self._rows[stream, self.row]
        given, stored = row["action"], taken
        if spaces.residual and isinstance(box := spaces.action, Box):
            controller, limits = row[spaces.leaves[-1].name], (box.low, box.high, spaces.residual)
            given = summed(controller, given, *limits)
            stored = unsummed(controller, taken, *limits)
        if correction_size(spaces, given, taken):
            self._rows["action"][stream, self.row] = stored
            self._corrected.append((stream, self.row))

    def cut_short(self) -> None:
        """Ends the segments in padding. Their episodes go on in the next ones."""
        self._rows[:, self.row + 1 :] = self._rows[:, self.row, None]
        self._flags[self.row + 1 :] |= IDLE
        self._cut()

    def flush(self) -> None:
        """Delivers every step. The episodes can go on afterwards."""
        while self.row > 0 or self._segmenter.holds_steps:
            self.cut_short()

    def close(self) -> None:
        """Delivers every step. The rest of a segment is filled with episodes that have none."""
        if self.row < 0:
            return
        lookahead = self._plan.layout.window.lookahead
        for _ in range(1 + math.ceil((lookahead - 1) / self._last_row)):
            self._rows[:, self.row + 1 :] = self._rows[:, self.row, None]
            self._flags[self.row + 1 :] = FIRST
            self._reward[self.row :] = 0
            self._cut()

    def _is_overdue(self) -> bool:
        is_filled = self.row >= _LEAST_FILLED * self._last_row
        return monotonic() - self._began > (_WAIT_SECONDS if is_filled else _LONGEST_WAIT_SECONDS)

    def _cut(self) -> None:
        if self._amend:
            self._amend(self._rows)
        for field in self._plan.transform_fields:
            self._rows[field.name][:, 1:] = 0
        if self._numbers.keys:
            self._transforms.store_numbers(self._rows, self._numbers.drain())
        self._transforms.on_rows(self._rows)
        void = mark_steps(self._flags).T
        rows = self._rows.copy()
        while self._corrected:
            place = self._corrected.pop()
            if rows["flags"][place] & STEP:  # Not if its copy has failed.
                rows["flags"][place] |= CORRECTED
        segments = self._segmenter.cut(rows, void)
        self._transforms.on_segments(segments)
        report = self._statistics.report(segments)
        report.version = int(self._versions.max()) if self.version is None else self.version
        report.attributes_version = self._attributes_at_start
        self._attributes_at_start = self.attributes_version
        if report.steps:
            add_totals(report, self._infos)
        self._rows[:, 0], self.row, self.version = self._rows[:, -1], 0, None
        self._began = math.inf
        rate = self._rate.after(report.steps) if self._rate else None
        self._deliver(Segments(segments, report, self.epoch, rate))
