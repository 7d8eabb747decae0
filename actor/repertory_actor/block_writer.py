"""Bundles segments into blocks, and inserts those on credit.

Segments are independent, so a block takes whichever are ready. A run therefore goes on with any
number of simulators, and none waits for another.
"""

import dataclasses
from collections import deque
from dataclasses import dataclass

import numpy as np

from repertory.agent.plan import Plan
from repertory.agent.statistics import add_totals, joined
from repertory.envs.infos import Infos
from repertory.v1.experience_pb2 import Block
from repertory.v1.run_pb2 import RunSpec
from repertory_actor import metrics
from repertory_actor.replay_client import Assignment, ReplayClient
from repertory_actor.trajectory import Segment, TrajectoryBuffer


@dataclass
class _Slot:
    epoch: int
    lease: int
    sequence: int


class BlockWriter:
    def __init__(self, plan: Plan, spec: RunSpec, replay: ReplayClient) -> None:
        self._plan = plan
        self._spec = spec
        self._replay = replay
        collect = plan.config.collect
        alone = {"collect": collect.model_copy(update={"slots": collect.streams})}
        self._lone_plan = dataclasses.replace(plan, config=plan.config.model_copy(update=alone))
        self._ready: deque[Segment] = deque()
        self._slots: dict[int, _Slot] = {}
        self._credit = 0
        self.infos = Infos(plan.spaces, {}, 1)

    @property
    def waits_for(self) -> str:
        """Why simulators must wait, if they must."""
        if self._plan.config.env.realtime or self._next_slot() is not None:
            return ""
        if self._slots or not self._credit:
            return "the learner to catch up"
        return "a slot, since this run has fewer than it has actors"

    def trajectory(self) -> TrajectoryBuffer:
        return TrajectoryBuffer(self._lone_plan, self._take)

    def follow(self, assignment: Assignment) -> None:
        held = {index: slot.lease for index, slot in self._slots.items()}
        if held != {index: lease.id for index, lease in assignment.leases.items()}:
            if held.keys() - assignment.leases.keys():
                self._replay.flush()
            self._replay.hold(assignment.leases)
            metrics.SLOTS.set(len(assignment.leases))
        before, self._slots, self._credit = self._slots, {}, assignment.credit
        for index, lease in assignment.leases.items():
            slot = self._slots[index] = _Slot(assignment.epoch, lease.id, lease.next_sequence)
            # Within an epoch we may be ahead of the service, by the blocks on their way to it.
            if (old := before.get(index)) and (old.epoch, old.lease) == (slot.epoch, slot.lease):
                slot.sequence = max(slot.sequence, old.sequence)
        self._send()

    def _take(self, segment: Segment) -> None:
        self._ready.append(segment)
        self._send()
        if self._plan.config.env.realtime and len(self._ready) > self._plan.config.collect.streams:
            metrics.UNRECORDED.inc(self._ready.popleft().report.steps)

    def _next_slot(self) -> int | None:
        index = min(self._slots, key=lambda i: self._slots[i].sequence, default=None)
        return index if index is not None and self._slots[index].sequence < self._credit else None

    def _send(self) -> None:
        layout = self._plan.layout
        width = layout.spec.block_streams
        while len(self._ready) >= width and (index := self._next_slot()) is not None:
            slot, segments = self._slots[index], [self._ready.popleft() for _ in range(width)]
            report = joined([segment.report for segment in segments])
            add_totals(report, self.infos)
            block = Block(
                epoch=slot.epoch,
                slot=index,
                lease=slot.lease,
                sequence=slot.sequence,
                rows=np.concatenate([segment.rows for segment in segments]).tobytes(),
                report=report,
            )
            slot.sequence += 1
            self._replay.insert(self._spec.id, [block], layout.block_bytes)
            metrics.STEPS.inc(report.steps)
            metrics.EPISODES.inc(len(report.episodes.returns))
