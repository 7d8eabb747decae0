"""Decides which of the ways to be fast a run takes."""

import os
from dataclasses import dataclass
from typing import Literal

import torch

from repertory.accelerate import products
from repertory.config.schema import Config, Reference
from repertory.config.types import Section

Updates = Literal["eager", "cuda graph", "compiled at once", "compiled in the background"]


@dataclass(frozen=True)
class Acceleration:
    """What `choose` has decided."""

    updates: Updates
    onednn: bool
    """Large matrix products of an update go to oneDNN."""
    bfloat16: bool
    """Wide layers and convolutions of an update are computed in bfloat16."""
    traced_inference: bool
    """An exploring step is traced, and from then on run in NumPy or, with a CNN, compiled."""


def choose(
    config: Config, settings: Section, device: torch.device, learners: int = 1
) -> Acceleration:
    """How a learner or an actor on this device computes. `settings` are the algorithm's."""
    is_forced = config.compile is True
    # A user's code may branch or count in Python, which a recording would silently freeze.
    may_record = is_forced or not _has_own_code(config, settings)
    # Lockstep repeats bit for bit, so timing must not decide how it rounds.
    is_automatic = bool(config.compile) and may_record and not config.lockstep
    may_compile = _is_on("REPERTORY_COMPILE")
    is_cpu = device.type == "cpu"
    can_compile = is_cpu and learners == 1  # Gloo's all-reduce cannot be traced. NCCL's can.

    updates: Updates = "eager"
    if device.type == "cuda" and may_record and _is_on("REPERTORY_CUDA_GRAPHS"):
        updates = "cuda graph"
    elif can_compile and is_forced:
        updates = "compiled at once"
    elif can_compile and is_automatic and may_compile:
        updates = "compiled in the background"

    bfloat16 = config.precision == "bfloat16"
    if config.precision == "auto":
        bfloat16 = products.has_bfloat16(device)
    return Acceleration(
        updates=updates,
        onednn=is_cpu and products.is_onednn_faster(),
        bfloat16=bfloat16,
        traced_inference=is_cpu and is_automatic and (may_compile or not config.network.cnn),
    )


def _has_own_code(config: Config, settings: Section) -> bool:
    if config.network.module or ":" in config.algo.name:
        return True
    return any(isinstance(value, Reference) for _, value in settings)


def _is_on(switch: str) -> bool:
    return os.environ.get(switch) != "0"
