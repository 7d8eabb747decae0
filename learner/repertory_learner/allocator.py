"""Has the C library keep freed memory for the next gradient step.

By default glibc hands a step's activations back to the kernel, and the next step takes them again
one page fault at a time.
"""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 128 * 2**20
_LARGEST_REUSED = 32 * 2**20  # glibc allows no more.


def keep_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED)
        mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)
