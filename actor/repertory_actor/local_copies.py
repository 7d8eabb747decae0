"""Steps the copies of an actor's slots, in its own process or in workers, each when it is ready."""

import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from repertory.agent.plan import Plan
from repertory.envs.step.copies import Copies
from repertory.envs.step.failure_reward import priced
from repertory.envs.step.faults import SECOND_COPY
from repertory.envs.step.pace import Pace
from repertory.errors import RunError
from repertory.experience.rows import FINAL, FIRST, IDLE, Array
from repertory.system.seeds import training_seeds
from repertory.v1.run_pb2 import Attributes, Lease
from repertory_actor import metrics
from repertory_actor.block_writer import BlockWriter, Place
from repertory_actor.collector import Collector, Streams
from repertory_actor.replay_client import Assignment
from repertory_actor.step_rate import StepRate
from repertory_actor.trajectory import TrajectoryBuffer

_LAST_STEP_SECONDS = 1.0


@dataclass(eq=False)
class Group:
    """Copies that step together: a whole slot's, or one in a worker."""

    copies: Copies
    streams: Streams
    buffer: TrajectoryBuffer
    place: Place | None
    seed: int
    is_stepping: bool = True
    failure: RunError | None = None
    """Since it last finished an episode."""
    attributes: Attributes | None = None
    is_behind: Array | None = None
    """Which copies have not been reset since they were given those."""


class LocalCopies:
    def __init__(self, plan: Plan, writer: BlockWriter, first_slot: int = 0) -> None:
        self.collector = Collector(plan)
        self.pace: Pace | None = None
        """It is timed while there is one."""
        self.attributes = Attributes()
        self.slots: dict[int, list[Group]] = {}
        self.leases: dict[int, int] = {}
        self._groups: list[Group] = []
        self._delay = 0.0
        self._stopped_at: float | None = None
        self._plan, self._writer, self._first_slot = plan, writer, first_slot

    @property
    def open_steps(self) -> int:
        return sum(group.buffer.open_steps for group in self._groups)

    @property
    def failure(self) -> str:
        """Its cause, if every copy keeps failing."""
        failures = [group.failure for group in self._groups]
        return str(failures[0]) if failures and all(failures) else ""

    def take(
        self, lease: Lease, epoch: int, make: Callable[[int, int], Copies], one_by_one: bool = False
    ) -> None:
        """Starts new episodes. `make` is given the first copy's index, and how many are wanted."""
        plan, width = self._plan, self._plan.config.collect.slot_streams
        first, size = (self._first_slot + lease.slot) * width, 1 if one_by_one else width
        old = [group.copies for group in self.slots.get(lease.slot, ())]
        seeds, groups = (
            training_seeds(plan.config.seed, epoch, lease.id, range(first, first + width)),
            [],
        )
        # Copies that `auto` leaves in this process are fast, and only their actors' loads differ.
        collect = plan.config.collect
        is_weighted = not collect.balanced and (one_by_one or collect.workers is False)
        for start in range(0, width, size):
            copies = old.pop(0) if old else priced(make(first + start, size), plan.spaces)
            is_shared = one_by_one and not collect.balanced
            place = None if is_shared else Place(lease.slot, start)
            deliver = partial(self._writer.take, place)
            rate = StepRate(size) if is_weighted else None
            buffer = TrajectoryBuffer(plan, size, copies.infos, deliver, rate)
            carry = self.collector.acting.empty_carry(size)
            streams = Streams(range(first + start, first + start + size), carry, buffer)
            groups.append(Group(copies, streams, buffer, place, seeds[start]))
            self._assign(groups[-1])
            buffer.attributes_version, groups[-1].is_behind = self.attributes.version, None
            copies.reset(seeds[start : start + size])
        self.slots[lease.slot], self.leases[lease.slot] = groups, lease.id
        self._groups = [group for its in self.slots.values() for group in its]
        torch.manual_seed(seeds[0])

    def give_up(self, slot: int) -> None:
        del self.leases[slot]
        for group in self.slots.pop(slot):
            self._groups.remove(group)
            if group.place is None and group.buffer.open_steps:  # Any other slot can deliver them.
                group.buffer.close()
            group.copies.close()

    def drain_faults(self) -> list[str]:
        return [line for group in self._groups for line in group.copies.faults.drain()]

    def drain_delay(self) -> float:
        """The seconds that the average copy has spent in `advance`."""
        delay, self._delay = self._delay, 0.0
        return delay

    def advance(self) -> bool:
        """Takes one step with all copies that are ready. False if none is."""
        started, self._stopped_at = time.perf_counter(), None
        due = [g for g in self._groups if g.copies.has_news or not g.is_stepping]
        ready = [group for group in due if self._is_ready(group)]
        if ready and self._plan.config.lockstep:
            self._fill_in_turn(ready)
        elif ready:
            self._step(ready)
        self._writer.send()
        self._delay += (time.perf_counter() - started) * len(ready) / max(len(self._groups), 1)
        return bool(ready)

    def hand_in(self, assignment: Assignment) -> bool:
        """Sends the steps that have been taken. False while some are still to come or to go."""
        self._writer.follow(assignment)
        self._stopped_at = self._stopped_at or time.monotonic()
        busy = [g for g in self._groups if g.is_stepping and g.buffer.is_in_episode]
        for group in busy:
            with suppress(RunError):  # The other copies' steps are good.
                self._receive(group)
        is_patient = time.monotonic() - self._stopped_at < _LAST_STEP_SECONDS
        if is_patient and any(group.is_stepping and not group.failure for group in busy):
            return False
        for group in self._groups:
            group.buffer.flush()
        return self._writer.hand_in(assignment.is_draining)

    def _fill_in_turn(self, groups: list[Group]) -> None:
        """Neither random numbers nor rounding may depend on which slots share an actor."""
        for group in groups:
            assert group.place is not None
            sequence = self._writer.slots[group.place.slot].sequence
            torch.default_generator.manual_seed(hash((group.seed, sequence)))
            for _ in range(self._plan.layout.spec.block_length):
                self._step([group])
                self._is_ready(group)

    def _step(self, groups: list[Group]) -> None:
        actions = self._plan.spaces.for_env(self.collector.act([g.streams for g in groups]))
        started, end = time.perf_counter(), 0
        with self.pace or nullcontext():
            for group in groups:
                if group.attributes is not self.attributes:
                    self._assign(group)
                group.copies.step(actions[end : (end := end + len(group.streams.numbers))])
                group.is_stepping = True
        if self.pace:
            self.pace.steps += end
        metrics.ENV_TIME.inc(time.perf_counter() - started)

    def _assign(self, group: Group) -> None:
        """Only while it is not stepping, so that its next first row is one with these."""
        if group.attributes != self.attributes and self.attributes.values:
            group.copies.assign(self.attributes.values)
            group.is_behind = np.ones(len(group.copies), np.bool_)
        group.attributes = self.attributes

    def _is_ready(self, group: Group) -> bool:
        """Takes in its step, if that is done. A segment under way needs no more credit."""
        if group.is_stepping and not self._receive(group):
            return False
        return group.buffer.row > 0 or self._writer.has_credit(group.place)

    def _receive(self, group: Group) -> bool:
        copies = group.copies
        try:
            if not copies.receive():
                return False
        except RunError as error:
            self._note_failure(group, error)
            return False
        group.is_stepping = False
        if group.is_behind is not None and group.attributes is not None:
            group.is_behind &= copies.flags & (FIRST | IDLE) != FIRST
            if not group.is_behind.any():
                group.buffer.attributes_version = group.attributes.version
                group.is_behind = None
        group.streams.observe(copies.observations, copies.flags, copies.reward)
        if group.failure and copies.flags[0] & FINAL:
            group.failure = None
        return True

    def _note_failure(self, group: Group, error: RunError) -> None:
        """A balanced batch cannot do without any copy. Otherwise one in the run is enough."""
        group.failure = error
        if group.place:
            raise error
        text = str(error).removesuffix(f"\n{SECOND_COPY}")
        first_line, _, rest = text.partition("\n")
        line = f"{first_line} {rest.rpartition(chr(10))[2]}"[:400]
        group.copies.faults.lines.append(line if text == str(error) else f"{line}. {SECOND_COPY}")
