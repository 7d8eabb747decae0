"""Gives every tensor of a trace a fixed address."""

from collections import defaultdict

import torch
from torch import Tensor

from repertory.accelerate.compiler.listing import Step
from repertory.accelerate.trace import Trace

Buffers = defaultdict[int, list[Tensor]]
"""By their bytes. Programs that never run at the same time can share them."""

_CACHE_LINE = 64


class Memory:
    """A storage has a buffer from its first use to its last. Those that are lacking join `pool`."""

    def __init__(self, trace: Trace, steps: list[Step], results: list[int], pool: Buffers) -> None:
        self._slots, self._given = trace.slots, trace.given
        uses = [*(step.storages for step in steps), {trace.slots[n].storage for n in results}]
        last_use = {storage: place for place, used in enumerate(uses) for storage in used}
        free = defaultdict(list, {size: [*buffers] for size, buffers in pool.items()})
        self._buffers: dict[int, Tensor] = {}
        self.new_bytes = 0
        """Of the buffers that were lacking. They take no memory until they are written to."""
        for place, used in enumerate(uses):
            own = [storage for storage in sorted(used) if storage in trace.sizes]
            sizes = {s: (trace.sizes[s] // _CACHE_LINE + 1) * _CACHE_LINE for s in own}
            for storage, size in sizes.items():
                if storage not in self._buffers:
                    if not free[size]:
                        free[size].append(torch.empty(size, dtype=torch.uint8))
                        pool[size] += free[size]
                        self.new_bytes += size
                    # The one that was freed last is still in the cache.
                    self._buffers[storage] = free[size].pop()
            for storage, size in sizes.items():
                if last_use[storage] == place:
                    free[size].append(self._buffers[storage])
        written = set().union(*(step.written for step in steps))
        given = {trace.slots[number].storage: tensor for number, tensor in trace.given.items()}
        self.state = [_whole(tensor) for storage, tensor in given.items() if storage in written]
        """All the memory that was there before, and that the steps may change."""

    @property
    def owners(self) -> list[Tensor]:
        """The addresses hold for as long as these are kept."""
        return [*self._given.values(), *set(self._buffers.values())]

    def address(self, number: int) -> int:
        if number in self._given:
            return self._given[number].data_ptr()
        slot = self._slots[number]
        return self._buffers[slot.storage].data_ptr() + slot.offset * slot.dtype.itemsize

    def tensor(self, number: int) -> Tensor:
        if number in self._given:
            return self._given[number]
        slot = self._slots[number]
        buffer = self._buffers[slot.storage].view(slot.dtype)
        return buffer.as_strided(slot.shape, slot.strides, slot.offset)


def _whole(tensor: Tensor) -> Tensor:
    return tensor.as_strided([tensor.untyped_storage().nbytes() // tensor.itemsize], [1], 0)
