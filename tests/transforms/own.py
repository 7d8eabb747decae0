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


class Cutter(rx.Transform):
    def on_batch(self, batch, clock):
        return replace(batch, reward=batch.reward[:-1])


class InPlace(rx.Transform):
    def on_windows(self, windows, rng):
        windows["reward"] += 1
        return windows


class Chatty(rx.Transform):
    def on_batch(self, batch, clock):
        self.metrics["rewards"] = batch.reward
        return batch


class Late(rx.Transform):
    def on_batch(self, batch, clock):
        self.network = torch.nn.Linear(1, 1)
        return batch


class Misspelt(rx.Transform):
    def on_batches(self, batch, clock):
        return batch


class Undeclared(rx.Transform):
    def samples(self, rows):
        return {"size": rows["reward"].ravel()}


class Usurper(rx.Transform):
    statistics = {"return": 1}  # noqa: RUF012


class Untyped(rx.Transform):
    fields = (rx.Field("age", float),)


class Unlisted(rx.Transform):
    requires = rx.Need.BUFFER


class Orphan(rx.Transform):
    def __init__(self, config, spaces):
        pass


class Bonus(rx.Transform):
    """Marks every row on the actor, and adds 1 to the reward of a marked one."""

    fields = (rx.Field("seen", "float32"),)

    def on_rows(self, rows):
        rows["seen"] = 1

    def on_batch(self, batch, clock):
        return replace(batch, reward=batch.reward + batch.fields["seen"])
