"""Steps the streams of several slots as one batch."""

import time
from collections.abc import Callable, Sequence

import numpy as np
import torch

from repertory.agent.acting import carried
from repertory.agent.plan import Plan
from repertory.agent.statistics import add_totals
from repertory.envs.copies import Copies
from repertory.experience.rows import Array, is_step
from repertory.planning.kinds import kind_of
from repertory.system.seeds import training_seeds
from repertory.v1.experience_pb2 import Block
from repertory.v1.run_pb2 import Lease, Weights
from repertory_actor import metrics
from repertory_actor.blocks import Segmenter, collected_dtype, mark_steps


class Slot:
    """The streams of one lease, in mid-episode."""

    def __init__(
        self, plan: Plan, lease: Lease, epoch: int, copies: Copies, first_slot: int = 0
    ) -> None:
        self.lease = lease
        self.copies = copies
        self.segmenter = Segmenter(plan)
        self.statistics = kind_of(plan.spaces).statistics(plan)
        self.epoch = epoch
        self.sequence = 0
        first = (first_slot + lease.slot) * len(copies)
        self.streams = range(first, first + len(copies))
        self.carry: Array | None = None
        self.seeds = training_seeds(plan.config.seed, epoch, lease.id, self.streams)
        copies.reset(self.seeds)

    def follow(self, epoch: int, lease: Lease) -> None:
        """Within an epoch we may be ahead of the service, by the blocks on their way to it."""
        self.sequence = max(self.sequence if epoch == self.epoch else 0, lease.next_sequence)
        self.epoch = epoch


class Collector:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._acting = plan.acting()
        self._weights = Weights()
        self._rows = np.empty((0, 0), plan.layout.dtype)
        self._columns: dict[str, Array] = {}
        self._stacks: dict[str, Array] = {}

    def collect(self, slots: Sequence[Slot], newest: Callable[[], Weights]) -> list[Block]:
        """One block for each slot. New weights take effect from the next step."""
        if not self._plan.config.lockstep:
            return self._collect(slots, newest)
        # Neither random numbers nor rounding may depend on which slots share an actor.
        blocks = []
        for slot in slots:
            torch.default_generator.manual_seed(hash((slot.seeds[0], slot.sequence)))
            blocks += self._collect([slot], newest)
        return blocks

    def _collect(self, slots: Sequence[Slot], newest: Callable[[], Weights]) -> list[Block]:
        layout, width = self._plan.layout, self._plan.layout.spec.block_streams
        groups = [(slot, slice(i * width, (i + 1) * width)) for i, slot in enumerate(slots)]
        shape = (layout.spec.block_length + 1, len(slots) * width)
        if self._rows.shape != shape[::-1]:
            self._allocate(shape)
        rows, columns = self._rows, self._columns
        carry = np.concatenate([self._carry_of(slot) for slot in slots])
        streams = torch.tensor([stream for slot in slots for stream in slot.streams])
        carry = self._step([(slot.copies, part) for slot, part in groups], carry, streams, newest)

        void = mark_steps(columns["flags"]).T
        for name, column in columns.items():
            rows[name] = column.swapaxes(0, 1)
        blocks = []
        for slot, part in groups:
            segments = slot.segmenter.cut(rows[part], void[part])
            report = slot.statistics.report(segments)
            report.version = int(columns["version"][0, 0])
            add_totals(report, slot.copies.infos)
            block = Block(
                epoch=slot.epoch,
                slot=slot.lease.slot,
                lease=slot.lease.id,
                sequence=slot.sequence,
                rows=segments.tobytes(),
                report=report,
            )
            blocks.append(block)
            slot.sequence += 1
            slot.carry = carry[part]
            metrics.EPISODES.inc(len(report.episodes.returns))
        metrics.STEPS.inc(int(np.count_nonzero(is_step(columns["flags"]) & ~void.T)))
        return blocks

    def _allocate(self, shape: tuple[int, int]) -> None:
        """Kept from round to round, since fresh pages for pixels cost more than filling them."""
        dtype, spaces = collected_dtype(self._plan), self._plan.spaces
        self._rows = np.empty(shape[::-1], dtype)
        self._columns = {
            name: np.zeros((*shape, *dtype[name].shape), dtype[name].base)
            for name in dtype.names or ()
        }
        self._stacks = spaces.empty_observations(shape[1]) if spaces.stack else {}

    def _carry_of(self, slot: Slot) -> Array:
        return self._acting.empty_carry(len(slot.streams)) if slot.carry is None else slot.carry

    def _step(
        self,
        groups: list[tuple[Copies, slice]],
        carry: Array,
        streams: torch.Tensor,
        newest: Callable[[], Weights],
    ) -> Array:
        """Fills the columns, [rows, streams, ...]. The last row gets only observation and flags."""
        plan, spaces, columns, stacks = self._plan, self._plan.spaces, self._columns, self._stacks
        shown = {field.name: columns[field.name] for field in spaces.stored_fields}
        remembered = [field.name for field in plan.decisions] + ["state"] * bool(plan.state_size)
        flags, reward, version = columns["flags"], columns["reward"], columns["version"]

        def observe(row: int, copies: Copies, part: slice) -> None:
            for name, column in shown.items():
                seen = copies.observations[name]
                if name in stacks:
                    stacks[name][part], seen = seen, seen[:, -1]
                column[row, part] = seen
            flags[row, part] = copies.flags

        for copies, part in groups:
            observe(0, copies, part)
        began, in_policy = time.perf_counter(), 0.0
        for row in range(len(flags) - 1):
            started = time.perf_counter()
            if (weights := newest()) is not self._weights:
                self._load(weights)
            observations = {name: column[row] for name, column in shown.items()} | stacks
            outputs, next_carry = self._acting.explore(observations, carry, streams)
            for name in remembered:
                columns[name][row] = outputs[name]
            version[row] = weights.version
            actions = spaces.for_env(outputs["action"])
            in_policy += time.perf_counter() - started
            for copies, part in groups:
                copies.step(actions[part])
                reward[row, part] = copies.reward
                observe(row + 1, copies, part)
            carry = carried(carry, next_carry, flags[row + 1])
        metrics.POLICY_TIME.inc(in_policy)
        metrics.ENV_TIME.inc(time.perf_counter() - began - in_policy)
        return carry

    def _load(self, weights: Weights) -> None:
        self._acting.load_encoded(weights.tensors)
        self._weights = weights
        metrics.VERSION.set(weights.version)
