"""Keeps torch to the calling thread for a while, inside a program that is not ours.

`torch.set_num_threads` will not do, even if it is undone: any thread that first uses torch
meanwhile keeps that number for good. OpenMP and MKL have settings for the calling thread alone.
"""

import ctypes
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

# Names are also looked up in the libraries that this one links. Builds for Arm have no MKL.
_TORCH = ctypes.CDLL(torch._C.__file__)
_set_openmp = getattr(_TORCH, "omp_set_num_threads", None)
_swap_mkl = getattr(_TORCH, "MKL_Set_Num_Threads_Local", None)


@contextmanager
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()  # First, since a thread's first call resets both settings.
    with ExitStack() as undo:
        if _set_openmp:
            _set_openmp(1)
            undo.callback(_set_openmp, threads)
        if _swap_mkl:
            before = _swap_mkl(1)
            undo.callback(_swap_mkl, before)
        yield
