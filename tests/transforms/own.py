"""Transforms as users would write them, rightly and wrongly."""

from dataclasses import replace

import torch

import repertory.extend as rx


class Doubled(rx.Transform):
    """Uses every hook on the way to twice the reward, and counts its batches."""

    fields = (rx.Field("copy", "float32"),)

    def __init__(self, config, spaces, share=0.5):
        super().__init__(config, spaces)
        self.share, self.batches = share, torch.nn.Buffer(torch.zeros(()))

    def on_segments(self, segments, rng):
        segments["copy"] = segments["reward"]

    def on_windows(self, windows, rng):
        windows = windows.copy()
        windows["reward"] += self.share * windows["copy"]
        return windows

    def on_batch(self, batch, clock):
        self.metrics["batches"] = self.batches.add_(1)
        return replace(batch, reward=batch.reward + (1 - self.share) * batch.fields["copy"])


class Flatterer(rx.Transform):
    def on_segments(self, segments, rng):
        segments["reward"] += 1


class Broken(rx.Transform):
    def on_batch(self, batch, clock):
        return batch.no_such_thing


class Forgetful(rx.Transform):
    def on_batch(self, batch, clock):
        batch.reward.add_(1)


class Shortener(rx.Transform):
    def on_windows(self, windows, rng):
        return windows[1:]


class Demanding(rx.Transform):
    requires = (rx.Need.BUFFER,)


class Clashing(rx.Transform):
    fields = (rx.Field("reward", "float32"),)


def not_a_class(batch):
    return batch
