"""Runs a trainer's updates eagerly, or from a recording: a CUDA graph, or compiled code on a CPU.

A recording freezes Python's values and the tensors' addresses. So each batch is copied into the
same memory, and an update has a recording for each of its variants, such as for each place that
TD3's delayed policy steps can take in it.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, Protocol

import torch

from repertory.accelerate import products
from repertory.accelerate.choice import Acceleration, Updates
from repertory.accelerate.compiler.recorder import CompilingRecorder
from repertory.accelerate.cuda_graphs import CudaRecorder
from repertory.accelerate.trees import mapped, tensors_in


class Recorder(Protocol):
    def warm_up(self, work: Callable[[], Any]) -> Any:
        """Does the work, so that libraries set up whatever they cannot during a recording."""

    def record(self, work: Callable[[], Any]) -> Callable[[], Any]:
        """What repeats the work's operations, on the same memory and with the same values."""


class AcceleratedFit:
    """With a recorder, each variant runs eagerly the first time, and is recorded the second."""

    def __init__(
        self, fit: Callable[[Any], Any], chosen: Acceleration, device: torch.device
    ) -> None:
        self._fit = fit
        self._chosen = chosen
        self.recorder = _recorder(chosen.updates, device)
        self._batch: Any = None
        self._warmed_up: set[Hashable] = set()
        self._replays: dict[Hashable, Callable[[], Any]] = {}

    def __call__(self, batch: Any, variant: Hashable) -> Any:
        with products.accelerated(self._chosen.onednn, self._chosen.bfloat16):
            if self.recorder is None:
                return self._fit(batch)
            result = self._recorded(self.recorder, batch, variant)
        return mapped(result, torch.clone)  # The next replay of any variant may overwrite it.

    def _recorded(self, recorder: Recorder, batch: Any, variant: Hashable) -> Any:
        if self._batch is None:
            self._batch = mapped(batch, torch.empty_like)
        for fixed, fresh in zip(tensors_in(self._batch), tensors_in(batch), strict=True):
            fixed.copy_(fresh)
        work = partial(self._fit, self._batch)
        if variant not in self._warmed_up:
            self._warmed_up.add(variant)
            return recorder.warm_up(work)
        if variant not in self._replays:
            self._replays[variant] = recorder.record(work)
        return self._replays[variant]()


def _recorder(updates: Updates, device: torch.device) -> Recorder | None:
    if updates == "eager":
        return None
    if updates == "cuda graph":
        return CudaRecorder(device)
    return CompilingRecorder(at_once=updates == "compiled at once")
