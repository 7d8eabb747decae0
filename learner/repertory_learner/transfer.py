"""Moves batches to the learner's device, while it still trains on the one before."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from repertory.experience.rows import Array
from repertory.extend.batch import tensors_in
from repertory.extend.cuda_graphs import RECORDING

T = TypeVar("T")


def moved(column: Array, device: torch.device) -> Tensor:
    """Time-major, and in its own dtype, so that pixels stay bytes until they are on the device."""
    source = column.swapaxes(0, 1)
    if device.type != "cuda":
        return torch.from_numpy(np.array(source, order="C")).to(device)
    dtype = torch.from_numpy(np.empty(0, source.dtype)).dtype
    pinned = torch.empty(source.shape, dtype=dtype, pin_memory=True)
    pinned.numpy()[...] = source
    return pinned.to(device, non_blocking=True)


def overlapped(build: Callable[[], T], device: torch.device) -> T:
    """On CUDA, builds a batch on a stream of its own. Only the calling thread waits for it."""
    if device.type != "cuda":
        return build()
    with RECORDING, torch.cuda.stream(stream := _copying_stream(device)):
        batch = build()
        stream.synchronize()
    for tensor in tensors_in(batch):  # Or a later batch could take memory that is still in use.
        tensor.record_stream(torch.cuda.default_stream(device))
    return batch


@cache
def _copying_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
