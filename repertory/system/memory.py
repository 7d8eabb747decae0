"""Tunes the allocator for a process that takes and frees megabytes many times a second."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 128 * 2**20
_LARGEST_REUSED = 32 * 2**20  # glibc allows no more.


def keep_freed_memory() -> None:
    """Or glibc returns each batch's buffers, and the next takes them a page fault at a time."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED)
        mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)
