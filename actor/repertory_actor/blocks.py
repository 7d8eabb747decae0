"""Cuts the rows that streams produce into overlapping segments."""

import numpy as np

from repertory.agent.plan import Plan
from repertory.experience.rows import CUT, FINAL, FIRST, IDLE, STEP, TRUNCATED, Array, Rows, is_step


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


class Segmenter:
    """Remembers the rows that some streams' next segments share with their last."""

    def __init__(self, plan: Plan, streams: int) -> None:
        self._plan = plan
        self._layout = layout = plan.layout
        # The newest row is not among them: the copies still hold it, and it has no action yet.
        shared = layout.window.overlap - 1
        self._tail = np.zeros((streams, shared), collected_dtype(plan))
        self._tail_void = np.zeros(self._tail.shape, np.bool_)
        self.holds_steps = False
        """Some have so far been only the lookahead of others."""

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
            self.holds_steps = bool(is_step(self._tail["flags"])[wanted >= resume_at].any())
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
