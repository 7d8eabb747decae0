"""Runs an update from a recording of its operations: a CUDA graph, or compiled code on a CPU."""

from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeAlias

import torch

from repertory.config.schema import Config, Reference
from repertory.extend.batch import mapped, tensors_in
from repertory.extend.interface import Settings, Update

Work: TypeAlias = Callable[[], Update]


def is_static(settings: Settings, config: Config) -> bool:
    """A user's code may branch or count in Python, which a recording would silently freeze."""
    has_own_code = config.network.module or ":" in config.algo.name
    has_own_code = has_own_code or any(isinstance(value, Reference) for _, value in settings)
    return config.compile is True or not has_own_code


class Recorder(Protocol):
    def warm_up(self, work: Work) -> Update:
        """Does the work, so that libraries set up whatever they cannot during a recording."""

    def record(self, work: Work) -> Work:
        """What repeats its operations, on the same memory and with the same Python values."""


class Graphs:
    """Each variant of an update is run eagerly the first time, and recorded the second."""

    def __init__(self, fit: Callable[[Any], Update], recorder: Recorder) -> None:
        self._fit = fit
        self._recorder = recorder
        self._batch: Any = None
        self._replays: dict[Hashable, Work | None] = {}

    def __call__(self, batch: Any, variant: Hashable) -> Update:
        self._batch = self._batch or mapped(batch, torch.empty_like)
        for fixed, fresh in zip(tensors_in(self._batch), tensors_in(batch), strict=True):
            fixed.copy_(fresh)

        def work() -> Update:
            return self._fit(self._batch)

        if variant in self._replays:
            replay = self._replays[variant] = self._replays[variant] or self._recorder.record(work)
            update = replay()
        else:
            update, self._replays[variant] = self._recorder.warm_up(work), None
        return mapped(update, torch.clone)  # The next replay of any variant may overwrite it.
