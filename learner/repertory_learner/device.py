"""Chooses the learner's device."""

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
