"""Moves many tensors to or from a GPU in one copy.

A plain copy waits for all the work that the GPU has queued, and each has a fixed cost. So these go
through one buffer in pinned memory, which the GPU reads and writes by itself.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from repertory.accelerate.trees import mapped, tensors_in
from repertory.experience.rows import Array

T = TypeVar("T")

_ALIGNMENT = 256
"""That of CUDA's own allocations, which its fastest kernels need."""


def upload(arrays: Sequence[Array], device: torch.device) -> list[Tensor]:
    """Contiguous copies on the device. It does not wait for them to arrive."""
    if device.type != "cuda":
        return [torch.from_numpy(np.array(array, order="C")).to(device) for array in arrays]
    sizes = [array.nbytes + -array.nbytes % _ALIGNMENT for array in arrays]
    pinned = _pinned(sum(sizes))
    for array, place in zip(arrays, pinned.split_with_sizes(sizes), strict=True):
        place.numpy()[: array.nbytes].view(array.dtype).reshape(array.shape)[...] = array
    # With a plain split, autograd would take a write to one tensor for a change of all.
    places = pinned.to(device, non_blocking=True).unsafe_split_with_sizes(sizes)
    return [
        place[: array.nbytes].view(_dtype_of(array)).view(array.shape)
        for array, place in zip(arrays, places, strict=True)
    ]


def overwrite(pairs: Sequence[tuple[Tensor, Array]]) -> None:
    """Copies each array into its tensor, without waiting. The tensors share a device."""
    if pairs:
        tensors, arrays = zip(*pairs, strict=True)
        for tensor, values in zip(tensors, upload(arrays, tensors[0].device), strict=True):
            tensor.copy_(values)


def download(value: T) -> T:
    """The value with its tensors on the CPU, after one wait. Those already there are not copied."""
    on_gpu = [tensor for tensor in tensors_in(value) if tensor.is_cuda]
    if not on_gpu:
        return value
    on_gpu.sort(key=lambda tensor: -tensor.itemsize)  # So that each is aligned in the whole.
    packed = torch.cat([_bytes_of(tensor) for tensor in on_gpu])
    pinned = _pinned(len(packed)).copy_(packed, non_blocking=True)
    places = pinned.split_with_sizes([tensor.nbytes for tensor in on_gpu])
    copies = {
        id(tensor): place.view(tensor.dtype).view(tensor.shape)
        for tensor, place in zip(on_gpu, places, strict=True)
    }
    torch.cuda.current_stream(packed.device).synchronize()
    return mapped(value, lambda tensor: copies.get(id(tensor), tensor))


def _pinned(size: int) -> Tensor:
    """Torch keeps such memory for reuse, and hands it out again only when its copies are done."""
    return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)


def _dtype_of(array: Array) -> torch.dtype:
    return torch.from_numpy(np.empty(0, array.dtype)).dtype


def _bytes_of(tensor: Tensor) -> Tensor:
    """A single element counts as contiguous with any stride, but has bytes only with that of 1."""
    return tensor.detach().contiguous().as_strided([tensor.numel()], [1]).view(torch.uint8)
