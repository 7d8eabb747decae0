"""Learning from steps on which an operator or a safety filter took another action.

Such a row holds the action that was taken. No return reaches across it, so values are those of the
policy alone. Off-policy it is a transition like any other, and is drawn more often than the rest
(Luo et al. 2024). On-policy it is left out of the update. Either way the policy imitates it, for
nothing else says that the action which it proposed, and which was never tried, was a bad one.

Any environment may start to report corrections, so every run of one agent has this transform. It
changes nothing until then.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from repertory.experience.rows import CORRECTED, Rows, Window
from repertory.extend import Batch, Clock, Config, Spaces, Start, Transform, Update
from repertory.extend.batch import IS_CORRECTED
from repertory.transforms.corrections.lessons import Lessons
from repertory.transforms.corrections.store import Store


class Corrections(Transform):
    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        self._batch: Batch | None = None
        """The one that is being trained on, if it has corrections."""

    def on_start(self, start: Start) -> None:
        layout = start.plan.layout
        self._window = None if layout.is_queue else layout.window
        self._past_frames = start.plan.past_frames
        self._store = Store()
        self._lessons = Lessons(start)

    def on_windows(self, windows: Rows, rng: np.random.Generator) -> Rows:
        """Corrections get up to half of a buffer's batch, unless priorities decide that."""
        if self._window is None or self.config.replay.prioritized:
            return windows
        trained = windows["flags"][:, self._window.history : -self._window.lookahead]
        if (has_correction := trained & CORRECTED).any():
            self._store.add(windows[has_correction.any(axis=1)])
        if not (count := min(len(self._store), len(windows) // 2)):
            return windows
        windows = windows.copy()
        places = rng.choice(len(windows), count, replace=False)
        windows[places] = self._store.draw(count, windows.dtype, rng)
        return windows

    def on_batch(self, batch: Batch, clock: Clock) -> Batch:
        is_corrected = batch.fields.get(IS_CORRECTED)
        self._batch = None if is_corrected is None else batch
        if is_corrected is None:
            return batch
        left_out = is_corrected
        if self._window:
            left_out = breaks(is_corrected, self._window, self._past_frames)
        return replace(batch, is_step=batch.is_step & ~left_out)

    def after_update(self, update: Update, clock: Clock) -> None:
        if clock.corrected_share:
            self.metrics |= self._lessons.teach(self._batch, update, clock)


def breaks(is_corrected: Tensor, window: Window, past_frames: int) -> Tensor:
    """The rows of a buffer's batch to leave out, so that no n-step return runs into a correction.

    A return ends at a row that is no step. That is simply the corrected row, unless it follows
    another that is trained on. Then one of the two gives way, and each does so half of the time.
    """
    rows, windows = (torch.arange(n, device=is_corrected.device) for n in is_corrected.shape)
    first = window.history - past_frames
    is_lookahead = (rows >= first + window.length)[:, None]
    if window.length == 1 or window.lookahead == 1:
        return is_corrected & is_lookahead
    gives_way = is_lookahead | ((rows[:, None] + windows) % 2 == 0)
    left_out = is_corrected & gives_way
    left_out[:-1] |= (is_corrected & ~gives_way)[1:]
    return left_out
