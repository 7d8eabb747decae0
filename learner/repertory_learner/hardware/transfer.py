"""Moves batches to the learner's device, while it still trains on the one before."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import numpy as np
import torch

from repertory.accelerate.cuda_graphs import RECORDING
from repertory.accelerate.trees import tensors_in
from repertory.agent.plan import Plan
from repertory.experience.rows import Array, Rows
from repertory.extend.batch import Batch, TeamBatch

T = TypeVar("T")


def to_batch(
    windows: Rows, plan: Plan, device: torch.device, weights: Array | None = None
) -> Batch | TeamBatch:
    """Without transforms."""
    weights = np.ones(len(windows), np.float32) if weights is None else weights
    return plan.batch(windows, plan.lanes(windows), weights, device)


def overlapped(build: Callable[[], T], device: torch.device) -> T:
    """On CUDA, builds a batch on a stream of its own. Only the calling thread waits for it."""
    if device.type != "cuda":
        return build()
    # A new thread's device is the first GPU, where choosing a stream would make a context.
    torch.cuda.set_device(device.index or 0)
    with RECORDING, torch.cuda.stream(stream := _copying_stream(device)):
        batch = build()
        stream.synchronize()
    for tensor in tensors_in(batch):  # Or a later batch could take memory that is still in use.
        tensor.record_stream(torch.cuda.default_stream(device))
    return batch


@cache
def _copying_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
