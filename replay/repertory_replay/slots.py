"""Leases the run's slots to actors, as evenly as their numbers allow."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from repertory.v1.run_pb2 import Lease


@dataclass
class Holding:
    """Who has a slot."""

    lease: int = 0
    """The latest lease, held or not. Blocks from any other are stale."""
    actor: str | None = None
    recalled: bool = False
    """The actor has been asked to give it back. It may be closing copies that own a port."""


class Slots:
    def __init__(self, count: int, epoch: int, recalls: bool = True) -> None:
        """Without `recalls` a late actor gets no share, since moving a slot cuts its episodes."""
        self._recalls = recalls
        self._slots = [Holding() for _ in range(count)]
        self._first_lease = epoch << 32
        self._held: defaultdict[str, set[int]] = defaultdict(set)

    def __len__(self) -> int:
        return len(self._slots)

    def __getitem__(self, index: int) -> Holding:
        return self._slots[index]

    def leased_to(self, actor: str) -> list[int]:
        return sorted(i for i in self._held.get(actor, ()) if not self._slots[i].recalled)

    def restore(self, actor: str, leases: Iterable[Lease]) -> None:
        """Lets an actor go on with leases that it held before, unless they have been passed on."""
        for lease in leases:
            if lease.slot < len(self._slots):
                slot = self._slots[lease.slot]
                if slot.actor is None and slot.lease in (0, lease.id):
                    self._assign(lease.slot, actor, lease.id)

    def confirm(self, actor: str, leases: Iterable[Lease]) -> bool:
        """Frees the recalled slots that the actor no longer holds. True if there were any."""
        recalled = {i for i in self._held.get(actor, ()) if self._slots[i].recalled}
        if not recalled:
            return False
        returned = recalled - {lease.slot for lease in leases}
        for index in returned:
            self._free(index)
        return bool(returned)

    def release(self, actor: str) -> None:
        for index in list(self._held[actor]):
            self._free(index)
        del self._held[actor]

    def balance(self, actors: Collection[str]) -> None:
        """Recalls slots from actors that have more than their share, and leases the free ones."""
        if not actors:
            return
        held = {actor: self.leased_to(actor) for actor in actors}
        share, extra = divmod(len(self._slots), len(actors))
        for rank, actor in enumerate(sorted(held, key=lambda actor: -len(held[actor]))):
            allowed = share + 1 if rank < extra else share
            for index in held[actor][allowed:]:
                self._slots[index].recalled = self._recalls
        # Ties go to the earliest actor, as jobs do: it has a single-instance environment's copy.
        loads = [(len(held[actor]), rank, actor) for rank, actor in enumerate(actors)]
        heapq.heapify(loads)
        for index, slot in enumerate(self._slots):
            if slot.actor is None:
                load, rank, actor = loads[0]
                heapq.heapreplace(loads, (load + 1, rank, actor))
                self._assign(index, actor, max(slot.lease, self._first_lease) + 1)

    def _assign(self, index: int, actor: str, lease: int) -> None:
        self._slots[index] = Holding(lease, actor)
        self._held[actor].add(index)

    def _free(self, index: int) -> None:
        slot = self._slots[index]
        assert slot.actor is not None
        self._held[slot.actor].remove(index)
        self._slots[index] = Holding(slot.lease)
