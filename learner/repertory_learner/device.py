"""Chooses the device, and brings fetched rows onto it."""

import re

import numpy as np
import torch

from repertory.algorithms.interface import Batch
from repertory.errors import InputError
from repertory.plan import Plan
from repertory.rows import TERMINATED, Array, Rows, is_step


def choose_device(name: str) -> torch.device:
    name = name.lower()
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InputError(f"--device {name} is not a device. Choose auto, cpu or cuda:N.")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name != "cpu" and int(name.partition(":")[2] or 0) >= (found := torch.cuda.device_count()):
        raise InputError(
            f"--device {name}: torch finds {found} CUDA devices here. Use --device cpu."
        )
    return torch.device(name)


def to_batch(windows: Rows, plan: Plan, device: torch.device) -> Batch:
    """Each field crosses in its own dtype, so pixels stay bytes until they are on the device."""

    def moved(field: Array) -> torch.Tensor:
        tensor = torch.from_numpy(np.array(field.swapaxes(0, 1), order="C"))
        if device.type == "cuda":
            return tensor.pin_memory().to(device, non_blocking=True)
        return tensor.to(device)

    return Batch(
        observations={leaf.name: moved(windows[leaf.name]) for leaf in plan.spaces.leaves},
        action=moved(windows["action"]),
        reward=moved(windows["reward"]),
        is_step=moved(is_step(windows["flags"])),
        terminated=moved(windows["flags"] & TERMINATED != 0),
        memory={field.name: moved(windows[field.name]) for field in plan.algorithm.memory},
    )
