"""Records an update as a CUDA graph, and replays that in place of thousands of launches."""

import threading

import torch

from repertory.errors import RunError
from repertory.extend.graphs import Work
from repertory.extend.interface import Update

SWITCH = "REPERTORY_CUDA_GRAPHS"
RECORDING = threading.Lock()
"""Other threads take it for their own work on the device, which could spoil a recording."""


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
