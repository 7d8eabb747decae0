"""Steps the streams of several slots as one batch."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from repertory.acting import Acting
from repertory.envs.copies import Copies
from repertory.plan import Plan
from repertory.rows import Array, is_step
from repertory.seeds import training_seeds
from repertory.v1.experience_pb2 import Block
from repertory.v1.run_pb2 import Lease, Weights
from repertory_actor import metrics
from repertory_actor.blocks import Cutter, Tally, mark_steps


class Slot:
    """The streams of one lease, in mid-episode."""

    def __init__(self, plan: Plan, lease: Lease, epoch: int, copies: Copies) -> None:
        self.lease = lease
        self.copies = copies
        self.cutter = Cutter(plan.layout)
        self.tally = Tally(plan)
        self.epoch = epoch
        self.sequence = 0
        streams = range(lease.slot * len(copies), (lease.slot + 1) * len(copies))
        self.seeds = training_seeds(plan.config.seed, epoch, lease.id, streams)
        copies.reset(self.seeds)

    def follow(self, epoch: int, lease: Lease) -> None:
        """Within an epoch we may be ahead of the service, by the blocks on their way to it."""
        self.sequence = max(self.sequence if epoch == self.epoch else 0, lease.next_sequence)
        self.epoch = epoch


class Collector:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._acting = Acting(plan.policy())
        self._weights = Weights()
        self._rows = np.empty((0, 0), plan.layout.dtype)
        self._columns: dict[str, Array] = {}

    def collect(self, slots: Sequence[Slot], newest: Callable[[], Weights]) -> list[Block]:
        """One block for each slot. New weights take effect from the next step."""
        layout, width = self._plan.layout, self._plan.layout.spec.block_streams
        groups = [(slot, slice(i * width, (i + 1) * width)) for i, slot in enumerate(slots)]
        shape = (layout.spec.block_length + 1, len(slots) * width)
        if self._rows.shape != shape[::-1]:
            # Kept from round to round, since fresh pages for pixels cost more than filling them.
            self._rows = np.empty(shape[::-1], layout.dtype)
            self._columns = {
                f.name: np.zeros((*shape, *f.shape), f.dtype) for f in layout.spec.fields
            }
        rows, columns = self._rows, self._columns
        self._step([(slot.copies, part) for slot, part in groups], columns, newest)

        void = mark_steps(columns["flags"]).T
        for name, column in columns.items():
            rows[name] = column.swapaxes(0, 1)
        blocks = []
        for slot, part in groups:
            segments = slot.cutter.cut(rows[part], void[part])
            report = slot.tally.report(segments)
            report.version = int(columns["version"][0, 0])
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
            metrics.EPISODES.inc(len(report.episodes.returns))
        metrics.STEPS.inc(int(np.count_nonzero(is_step(columns["flags"]) & ~void.T)))
        return blocks

    def _step(
        self,
        groups: list[tuple[Copies, slice]],
        columns: dict[str, Array],
        newest: Callable[[], Weights],
    ) -> None:
        """Fills the columns, [rows, streams, ...]. The last row gets only observation and flags."""
        spaces = self._plan.spaces
        observations = {leaf.name: columns[leaf.name] for leaf in spaces.leaves}
        flags, reward, version = columns["flags"], columns["reward"], columns["version"]

        def observe(row: int, copies: Copies, part: slice) -> None:
            for name, column in observations.items():
                column[row, part] = copies.observations[name]
            flags[row, part] = copies.flags

        for copies, part in groups:
            observe(0, copies, part)
        began, in_policy = time.perf_counter(), 0.0
        for row in range(len(flags) - 1):
            started = time.perf_counter()
            if (weights := newest()) is not self._weights:
                self._load(weights)
            outputs = self._acting.explore({name: c[row] for name, c in observations.items()})
            for name, values in outputs.items():
                columns[name][row] = values
            version[row] = weights.version
            actions = spaces.for_env(outputs["action"])
            in_policy += time.perf_counter() - started
            for copies, part in groups:
                copies.step(actions[part])
                reward[row, part] = copies.reward
                observe(row + 1, copies, part)
        metrics.POLICY_TIME.inc(in_policy)
        metrics.ENV_TIME.inc(time.perf_counter() - began - in_policy)

    def _load(self, weights: Weights) -> None:
        self._acting.load_encoded(weights.tensors)
        self._weights = weights
        metrics.VERSION.set(weights.version)
