"""Chooses the learner's device."""

import logging
import re
from collections.abc import Callable

import torch

from repertory.errors import InputError
from repertory.networks.devices import obstacle_on

log = logging.getLogger(__name__)


def choose_device(
    name: str,
    local_rank: int = 0,
    lockstep: bool = False,
    warn: Callable[[str], None] = log.warning,
) -> torch.device:
    """`auto` is a GPU that works, except in lockstep, which repeats only a CPU's arithmetic."""
    name = name.lower()
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InputError(f"--device {name} is not a device. Choose auto, cpu or cuda:N.")
    is_automatic = name == "auto"
    if is_automatic:
        name = "cuda" if not lockstep and torch.cuda.is_available() else "cpu"
    if name == "cuda" and local_rank:
        name = f"cuda:{local_rank}"
    if name != "cpu" and int(name.partition(":")[2] or 0) >= (found := torch.cuda.device_count()):
        raise InputError(
            f"--device {name}: torch finds {found} CUDA devices here. Use --device cpu."
        )
    if name == "cpu" or not (obstacle := obstacle_on(torch.device(name))):
        return torch.device(name)
    problem = (
        f"Torch {torch.__version__} cannot compute on {name}: {obstacle}. If it has no kernels for "
        "this GPU, install a build for an older CUDA."
    )
    if not is_automatic:
        raise InputError(f"{problem} To train without it, use --device cpu.")
    warn(f"{problem} The learner uses the CPU.")
    return torch.device("cpu")
