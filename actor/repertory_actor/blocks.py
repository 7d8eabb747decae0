"""Cuts the rows that a slot's streams produce into overlapping blocks, and sums each one up."""

import numpy as np

from repertory.plan import Plan
from repertory.rows import CUT, FINAL, FIRST, IDLE, STEP, TRUNCATED, Array, Rows, is_step
from repertory.v1.experience_pb2 import Moments, Report


def mark_steps(flags: Array) -> Array:
    """Completes the flags of consecutive rows, [rows, streams], from the row after each.

    Returns which rows are void, because their copy idled.
    """
    void = np.zeros(flags.shape, np.bool_)
    void[:-1] = flags[1:] & IDLE
    flags &= IDLE - 1
    restarted = (flags[1:] & FIRST).astype(np.bool_)
    unfinished = np.where(flags[:-1] & FINAL, 0, TRUNCATED | CUT)
    flags[:-1] |= np.where(restarted, unfinished, STEP).astype(np.uint8)
    return void


def collected_dtype(plan: Plan) -> np.dtype[np.void]:
    """Like a stored row, but with a whole recurrent state."""
    fields = plan.layout.spec.fields
    shapes = {field.name: tuple(field.shape) for field in fields}
    if plan.state_size:
        shapes["state"] = (plan.state_size,)
    return np.dtype([(field.name, field.dtype, shapes[field.name]) for field in fields])


class Cutter:
    """Remembers the rows that one slot's next block shares with its last."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._layout = layout = plan.layout
        # The newest row is not among them: the copies still hold it, and it has no action yet.
        shared = layout.window.overlap - 1
        self._tail = np.zeros((layout.spec.block_streams, shared), collected_dtype(plan))
        self._tail_void = np.zeros(self._tail.shape, np.bool_)

    def cut(self, rows: Rows, void: Array) -> Rows:
        """A block's segments, from [streams, block_length + 1] rows that follow the last block."""
        layout, shared = self._layout, self._tail.shape[1]
        if shared:
            rows = np.concatenate([self._tail, rows], axis=1)
            void = np.concatenate([self._tail_void, void], axis=1)
        if void.any():
            order = np.argsort(void, axis=1, kind="stable")
            rows = np.take_along_axis(rows, order, axis=1)
            rows[np.take_along_axis(void, order, axis=1)] = np.zeros((), rows.dtype)
        if shared:
            newest = (~void).sum(axis=1, keepdims=True) - 1
            wanted = newest + np.arange(-shared, 0)
            self._tail = np.take_along_axis(rows, np.maximum(wanted, 0), axis=1)
            # Where copies idled, rows have moved forward, and the next block must not count again
            # those that this one has counted.
            resume_at = np.minimum(newest, layout.new_rows.stop)
            self._tail_void = wanted < resume_at - layout.window.history
        return self._with_few_states(rows) if self._plan.state_size else rows

    def _with_few_states(self, rows: Rows) -> Rows:
        """Keeps the state that each window's first whole observation met, spread over its rows."""
        layout, plan = self._layout, self._plan
        segments = np.zeros(rows.shape, layout.dtype)
        for field in layout.spec.fields:
            if field.name != "state":
                segments[field.name] = rows[field.name]
        states = rows["state"][:, np.add(layout.window_starts, plan.past_frames)]
        spare = layout.window.length * segments["state"].shape[2] - plan.state_size
        parts = np.pad(states, [(0, 0), (0, 0), (0, spare)])
        length = layout.spec.block_length
        segments["state"][:, :length] = parts.reshape(len(rows), length, -1)
        return segments


class Tally:
    """Follows each stream's episode from block to block."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._sums = np.zeros((3, plan.layout.spec.block_streams))

    def report(self, segments: Rows) -> Report:
        new, config = self._plan.layout.new_rows, self._plan.config
        rows, after = segments[:, new].T, segments["flags"][:, new.start + 1 : new.stop + 1].T
        step = is_step(rows["flags"])
        reward = np.where(step, rows["reward"], 0)
        going = rows["flags"] & FIRST == 0
        discount = going * np.where(step, config.algo.gamma, 1)
        sums = running_sums(
            np.stack([reward, step, reward], axis=1, dtype=np.float64),
            np.stack([going, going, discount], axis=1),
            self._sums,
        )
        self._sums = sums[-1]
        returns, lengths, discounted = sums.swapaxes(0, 1)

        report = Report()
        ends = step & (after & FINAL != 0) & (after & CUT == 0)
        report.episodes.returns.extend(returns[ends].tolist())
        report.episodes.lengths.extend(lengths[ends].astype(np.int64).tolist())
        if step.any():
            for name, values in self._normalized(rows, step).items():
                _set_moments(report.moments[name], values)
            if config.normalize.rewards:
                _set_moments(report.moments["return"], discounted[step])
        return report

    def _normalized(self, rows: Rows, step: Array) -> dict[str, Array]:
        """Mirror images are normalised like the rest, so they count in the statistics."""
        names, mirror = self._plan.normalized_fields, self._plan.mirror
        if not (names and mirror):
            return {name: rows[name][step] for name in names}
        both = np.stack([rows[step]] * 2)
        mirror(both[1])
        return {name: both.ravel()[name] for name in names}


def running_sums(values: Array, decay: Array, before: Array) -> Array:
    """sums[t] = decay[t] * sums[t - 1] + values[t], in log2(T) passes. Overwrites its inputs."""
    values[0] += decay[0] * before
    reach = 1
    while reach < len(values):
        values[reach:] += decay[reach:] * values[:-reach]
        decay[reach:] *= decay[:-reach]
        reach *= 2
    return values


def _set_moments(moments: Moments, values: Array) -> None:
    values = values.astype(np.float64)
    moments.mean, moments.variance = values.mean(axis=0).tobytes(), values.var(axis=0).tobytes()
