"""Records an update as a CUDA graph, and replays that in place of thousands of launches."""

import gc
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakSet

import torch

from repertory.accelerate.garbage import uncollected

log = logging.getLogger(__name__)

RECORDING = threading.Lock()
"""Other threads take it for their own work on the device, which could spoil a recording."""

_recorders: WeakSet["CudaRecorder"] = WeakSet()


def release_graphs() -> None:
    """Resets every graph of this process, as NCCL needs before a group ends. Updates turn eager."""
    for recorder in _recorders:
        recorder.release()


class CudaRecorder:
    """Records one trainer's graphs. They never run at the same time, so they share their memory."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        self._pool = torch.cuda.graph_pool_handle()
        self._graphs: list[torch.cuda.CUDAGraph] = []
        self._is_released = False
        _recorders.add(self)

    def warm_up(self, work: Callable[[], Any]) -> Any:
        main = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(main)
        with torch.cuda.stream(self._stream):
            update = work()
        main.wait_stream(self._stream)
        return update

    def record(self, work: Callable[[], Any]) -> Callable[[], Any]:
        """A recording runs none of its operations, so a failed one has changed no weight."""
        if self._is_released:
            return work
        graph = torch.cuda.CUDAGraph()
        self._graphs.append(graph)
        try:
            with RECORDING, torch.cuda.device(self._device), self._capturing(graph):
                update = work()
        except RuntimeError as error:
            log.warning(
                "The update could not be recorded as a CUDA graph (%s). Training goes on without "
                "graphs, which is slower.",
                _first_cause(error),
            )
            release_graphs()  # The others draw from the generator's state that was given up.
            return work

        def replay() -> Any:
            if self._is_released:
                return work()
            graph.replay()
            return update

        return replay

    def release(self) -> None:
        self._is_released = True
        torch.cuda.synchronize(self._device)
        while self._graphs:
            self._graphs.pop().reset()

    @contextmanager
    def _capturing(self, graph: torch.cuda.CUDAGraph) -> Iterator[None]:
        """If torch cannot end a capture, it leaves the stream, generator and allocator in it."""
        index = torch.cuda.current_device()
        generator = torch.cuda.default_generators[index]
        stream, random_state = torch.cuda.current_stream(index), generator.clone_state()
        gc.collect()  # Freeing a dead graph would spoil the recording (pytorch#161037).
        try:
            with uncollected(), torch.cuda.graph(graph, self._pool, self._stream, "thread_local"):
                yield
        except RuntimeError:
            torch.cuda.set_stream(stream)
            generator.graphsafe_set_state(random_state)
            # The pool may be closed already, and torch 2.6 has another name for this.
            with suppress(RuntimeError, AttributeError):
                torch._C._cuda_endAllocateToPool(index, self._pool)
            raise


def _first_cause(error: BaseException) -> str:
    """Ending a spoilt capture raises an error of its own, which speaks only of an earlier one."""
    while error.__context__:
        error = error.__context__
    return str(error).strip().partition("\n")[0]
