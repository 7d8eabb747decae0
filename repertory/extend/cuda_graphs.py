"""Records an update as a CUDA graph, and replays that in place of thousands of launches."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeAlias

import torch

from repertory.errors import RunError
from repertory.extend.batch import mapped, tensors_in
from repertory.extend.interface import Update

SWITCH = "REPERTORY_CUDA_GRAPHS"
RECORDING = threading.Lock()
"""Other threads take it for their own work on the device, which could spoil a recording."""

Work: TypeAlias = Callable[[], Update]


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


class CudaRecorder:
    """Its graphs never run at the same time, so they share their memory."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        self._pool = torch.cuda.graph_pool_handle()

    def warm_up(self, work: Work) -> Update:
        main = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(main)
        with torch.cuda.stream(self._stream):
            update = work()
        main.wait_stream(self._stream)
        return update

    def record(self, work: Work) -> Work:
        graph = torch.cuda.CUDAGraph()
        capture = torch.cuda.graph(graph, self._pool, self._stream, "thread_local")
        try:
            with RECORDING, torch.cuda.device(self._device), capture:
                update = work()
        except RuntimeError as error:
            raise RunError(
                f"The update could not be recorded as a CUDA graph: {error}. "
                f"Set {SWITCH}=0 to train without one."
            ) from error

        def replay() -> Update:
            graph.replay()
            return update

        return replay
