"""Chooses the learner's device, and prepares its memory."""

import ctypes
import platform
import re

import torch

from repertory.errors import InputError


def choose_device(name: str, local_rank: int = 0) -> torch.device:
    name = name.lower()
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InputError(f"--device {name} is not a device. Choose auto, cpu or cuda:N.")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and local_rank:
        name = f"cuda:{local_rank}"
    if name != "cpu" and int(name.partition(":")[2] or 0) >= (found := torch.cuda.device_count()):
        raise InputError(
            f"--device {name}: torch finds {found} CUDA devices here. Use --device cpu."
        )
    return torch.device(name)


_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 128 * 2**20
_LARGEST_REUSED = 32 * 2**20  # glibc allows no more.


def keep_freed_memory() -> None:
    """Or glibc returns each step's activations, and the next takes them a page fault at a time."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED)
        mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)
