"""Gives each copy a `copy_index` that no other live process on the machine has.

An index is held as a socket in Linux's abstract namespace. All users share that, as they share
ports, and the kernel frees a name however its process ends.
"""

import errno
import itertools
import os
import socket
import sys
import weakref

from repertory.system.machine import allow_many_files

STRIDE = 120
"""What is added to an index that is taken. Its remainder by most small numbers stays the same."""


class CopyIndex:
    """An index, which is held for as long as anything refers to this."""

    def __init__(self, index: int, holder: socket.socket) -> None:
        self.index, self.holder = index, holder
        weakref.finalize(self, holder.close)


held: weakref.WeakValueDictionary[int, CopyIndex] = weakref.WeakValueDictionary()
"""This process's claims, by the number of the copy in its run."""


def claim(first: int, count: int) -> list[CopyIndex]:
    """Claims consecutive indices, since a vector environment counts on from the first."""
    allow_many_files()
    copies = range(first, first + count)
    kept = [own.index - first] if (own := held.get(first)) else []
    offsets = itertools.chain(kept, itertools.count(0, STRIDE))
    while True:
        offset = next(offsets)
        try:
            claims = [_claim(copy, copy + offset) for copy in copies]
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
        else:
            held.update(zip(copies, claims, strict=True))
            return claims


def _claim(copy: int, index: int) -> CopyIndex:
    if (own := held.get(copy)) and own.index == index:
        return own
    new = CopyIndex(index, socket.socket(socket.AF_UNIX))
    if sys.platform == "linux":
        new.holder.bind(f"\0repertory/{os.environ.get('REPERTORY_COPY_SCOPE', '')}/copy/{index}")
    return new
