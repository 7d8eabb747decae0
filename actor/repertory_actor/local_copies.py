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
from repertory.envs.step.failure_reward import with_failure_reward
from repertory.envs.step.faults import SECOND_COPY
from repertory.envs.step.pace import Pace
from repertory.envs.step.vector import VectorCopies
from repertory.errors import RunError
from repertory.experience.rows import FINAL, FIRST, IDLE, Array
from repertory.system.seeds import training_seeds
from repertory.v1.run_pb2 import Attributes, Lease
from repertory_actor import metrics
from repertory_actor.block_writer import BlockWriter, Place
from repertory_actor.collector import Collector, Streams
from repertory_actor.copy_clocks import CopyClock, CopyClocks
from repertory_actor.replay_client import Assignment
from repertory_actor.stagger import Stagger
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
    clock: CopyClock
    stagger: Stagger | None
    is_stepping: bool = True
    failure: RunError | None = None
    """What the copies were given up for, until they next finish an episode."""
    attributes: Attributes | None = None
    is_behind: Array | None = None
    """Which copies have not been reset since they were given `attributes`."""


def _name(indices: list[int]) -> str:
    return f"copy {indices[0]}" if len(indices) == 1 else f"copies {indices[0]}-{indices[-1]}"


def _send_ahead(groups: list[Group], actions: Array) -> None:
    """Stepped in turn, each small pool would wait to be woken, and the actor for each of them."""
    if len(groups) > 1 and isinstance(groups[0].copies, VectorCopies):
        start = 0
        for group in groups:
            end = start + len(group.copies)
            if isinstance(group.copies, VectorCopies):
                group.copies.send(actions[start:end])
            start = end


class LocalCopies:
    def __init__(self, plan: Plan, writer: BlockWriter, first_slot: int = 0) -> None:
        self.collector = Collector(plan)
        self.clocks = CopyClocks(plan.config.env.timeout)
        self.pace: Pace | None = None
        """While this is set, the environment's steps are timed with it."""
        self.attributes = Attributes()
        self.slots: dict[int, list[Group]] = {}
        self.leases: dict[int, int] = {}
        self._groups: list[Group] = []
        self._delay = 0.0
        self._stopped_at: float | None = None
        self._plan, self.writer, self._first_slot = plan, writer, first_slot

    @property
    def steps_taken(self) -> int:
        return self.writer.steps + sum(group.buffer.open_steps for group in self._groups)

    @property
    def failure(self) -> str:
        """The cause if every copy keeps failing, and else empty."""
        failures = [group.failure for group in self._groups]
        return str(failures[0]) if failures and all(failures) else ""

    def take(
        self, lease: Lease, epoch: int, make: Callable[[int, int], Copies], one_by_one: bool = False
    ) -> None:
        """Starts new episodes for a slot. `make` takes the first copy's index and a count."""
        plan, collect = self._plan, self._plan.config.collect
        width = collect.slot_streams
        size = 1 if one_by_one else width
        first = (self._first_slot + lease.slot) * width
        streams = range(first, first + width)
        seeds = training_seeds(plan.config.seed, epoch, lease.id, streams)
        is_shared = one_by_one and not collect.balanced
        # Copies that `auto` leaves in this process are fast, and only their actors' loads differ.
        is_weighted = not collect.balanced and (one_by_one or collect.workers is False)
        old = [group.copies for group in self.slots.get(lease.slot, ())]
        for group in self.slots.get(lease.slot, ()):
            self.clocks.remove(group.clock)
        groups = []
        for start in range(0, width, size):
            copies = (
                old.pop(0) if old else with_failure_reward(make(first + start, size), plan.spaces)
            )
            place = None if is_shared else Place(lease.slot, start)
            deliver = partial(self.writer.take, place)
            rate = StepRate(size) if is_weighted else None
            buffer = TrajectoryBuffer(plan, size, copies.infos, deliver, rate)
            carry = self.collector.acting.empty_carry(size)
            own = Streams(
                streams[start : start + size], carry, buffer, self.collector.steering(size)
            )
            clock = self.clocks.add(_name(own.numbers), size)
            stagger = Stagger(own.numbers, collect) if collect.stagger else None
            group = Group(copies, own, buffer, place, seeds[start], clock, stagger)
            self._assign(group)
            buffer.attributes_version, group.is_behind = self.attributes.version, None
            groups.append(group)
        self.slots[lease.slot], self.leases[lease.slot] = groups, lease.id
        self._groups = [group for held in self.slots.values() for group in held]
        # Only now, so that `close` finds them if a reset fails.
        for start, group in zip(range(0, width, size), groups, strict=True):
            group.clock.start()
            group.copies.reset(seeds[start : start + size])
        torch.manual_seed(seeds[0])

    def give_up(self, slot: int) -> None:
        del self.leases[slot]
        for group in self.slots.pop(slot):
            self._groups.remove(group)
            self.clocks.remove(group.clock)
            if group.place is None and group.buffer.open_steps:  # Any other slot can deliver them.
                group.buffer.close()
            group.copies.close()

    def close(self) -> None:
        for slot in list(self.slots):
            self.give_up(slot)
        self.writer.forget_unsent()

    def drain_faults(self) -> list[str]:
        return [line for group in self._groups for line in group.copies.faults.drain()]

    def drain_delay(self) -> float:
        """Returns the seconds that the average copy has spent in `advance` since the last call."""
        delay, self._delay = self._delay, 0.0
        return delay

    def advance(self) -> bool:
        """Takes one step with all copies that are ready, and returns whether any was."""
        started, self._stopped_at = time.perf_counter(), None
        due = [g for g in self._groups if g.copies.has_news or not g.is_stepping]
        ready = [group for group in due if self._is_ready(group)]
        if ready and self._plan.config.lockstep:
            self._fill_in_turn(ready)
        elif ready:
            self._step(ready)
        self.writer.send()
        self._delay += (time.perf_counter() - started) * len(ready) / max(len(self._groups), 1)
        return bool(ready)

    def hand_in(self, assignment: Assignment) -> bool:
        """Sends the steps that have been taken, and returns False while some are still to come."""
        self.writer.follow(assignment)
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
        return self.writer.hand_in(assignment.is_draining)

    def _fill_in_turn(self, groups: list[Group]) -> None:
        """Fills each slot's block alone, so that no number depends on which share an actor."""
        for group in groups:
            assert group.place is not None
            sequence = self.writer.slots[group.place.slot].sequence
            torch.default_generator.manual_seed(hash((group.seed, sequence)))
            for _ in range(self._plan.layout.spec.block_length):
                self._step([group])
                self._is_ready(group)

    def _step(self, groups: list[Group]) -> None:
        actions = self._plan.spaces.for_env(self.collector.act([g.streams for g in groups]))
        started, end = time.perf_counter(), 0
        with self.pace or nullcontext():
            _send_ahead(groups, actions)
            for group in groups:
                if group.attributes is not self.attributes:
                    self._assign(group)
                start, end = end, end + len(group.streams.numbers)
                group.clock.start()
                group.copies.step(actions[start:end])
                if group.copies.has_news:  # It has stepped in this process.
                    group.clock.stop()
                group.is_stepping = True
        if self.pace:
            self.pace.steps += end
        metrics.ENV_TIME.inc(time.perf_counter() - started)

    def _assign(self, group: Group) -> None:
        """Passes on the attributes. Between steps, they are sure to reach the next episode."""
        if group.attributes != self.attributes and self.attributes.values:
            group.copies.assign(self.attributes.values)
            group.is_behind = np.ones(len(group.copies), np.bool_)
        group.attributes = self.attributes

    def _is_ready(self, group: Group) -> bool:
        """Takes in the group's last step if that is done, and returns whether it may go on."""
        if group.is_stepping and not self._receive(group):
            return False
        # A segment that is under way needs no more credit.
        if group.buffer.row > 0 or self.writer.has_credit(group.place):
            return True
        group.clock.hold()
        return False

    def _receive(self, group: Group) -> bool:
        copies = group.copies
        try:
            if not copies.receive():
                return False
        except RunError as error:
            self._note_failure(group, error)
            return False
        group.is_stepping = False
        group.clock.stop()
        if group.is_behind is not None and group.attributes is not None:
            has_reset = copies.flags & (FIRST | IDLE) == FIRST
            group.is_behind &= ~has_reset
            if not group.is_behind.any():
                group.buffer.attributes_version = group.attributes.version
                group.is_behind = None
        if copies.infos.actions_taken.by_copy:
            for copy, taken in copies.infos.actions_taken.drain().items():
                if not copies.flags[copy] & (FIRST | IDLE):
                    group.buffer.correct(copy, taken)
        group.streams.observe(copies.observations, copies.flags, copies.reward)
        if group.failure and copies.flags[0] & FINAL:
            group.failure = None
        if group.stagger:
            for copy in group.stagger.due(copies.flags):
                copies.abandon(copy)
            if group.stagger.is_done:
                group.stagger = None
        return True

    def _note_failure(self, group: Group, error: RunError) -> None:
        """Raises if a slot's blocks need this group. Shared blocks can do without it."""
        group.failure = error
        if group.place:
            raise error
        text = str(error).removesuffix(f"\n{SECOND_COPY}")
        first_line, _, rest = text.partition("\n")
        last_line = rest.rpartition("\n")[2]
        line = f"{first_line} {last_line}"[:400]
        group.copies.faults.lines.append(line if text == str(error) else f"{line}. {SECOND_COPY}")
