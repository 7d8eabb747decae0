"""Turns fetched rows into a batch on the learner's device."""

import numpy as np
import torch
from torch import Tensor

from repertory.acting import legal_choices
from repertory.algorithms.batch import Batch, Inputs
from repertory.plan import Plan
from repertory.rows import FIRST, TERMINATED, Array, Rows, is_step
from repertory.spaces import Stack


def to_batch(
    windows: Rows, plan: Plan, device: torch.device, weights: Array | None = None
) -> Batch:
    """Each field crosses in its own dtype, so pixels stay bytes until they are on the device."""

    def moved(field: Array) -> Tensor:
        tensor = torch.from_numpy(np.array(field.swapaxes(0, 1), order="C"))
        if device.type == "cuda":
            return tensor.pin_memory().to(device, non_blocking=True)
        return tensor.to(device)

    if plan.mirror:
        # Windows come in a random order, so every second one is a random half.
        windows = windows.copy()
        plan.mirror(windows[1::2])
    spaces, past = plan.spaces, plan.past_frames
    fields = {field.name: moved(windows[field.name]) for field in spaces.stored_fields}
    is_first = moved(windows["flags"] & FIRST != 0)
    mask = legal_choices({name: f[past:] for name, f in fields.items()}, spaces, batch_axes=2)
    observations = {leaf.name: fields[leaf.name] for leaf in spaces.leaves}
    if stack := spaces.stack:
        observations = {name: stacked(f, is_first, stack) for name, f in observations.items()}
    state = None
    if plan.state_size:
        parts = windows["state"][:, : plan.layout.window.length]
        state = moved(parts.reshape(len(windows), 1, -1)[..., : plan.state_size])
    rows = windows[:, past:]
    return Batch(
        inputs=Inputs(observations, is_first[past:], mask, state),
        action=moved(rows["action"]),
        reward=moved(rows["reward"]),
        is_step=moved(is_step(rows["flags"])),
        terminated=moved(rows["flags"] & TERMINATED != 0),
        memory={field.name: moved(rows[field.name]) for field in plan.algorithm.memory},
        weight=moved((np.ones(len(rows), np.float32) if weights is None else weights)[:, None]),
    )


def stacked(frames: Tensor, is_first: Tensor, stack: Stack) -> Tensor:
    """The stacks that the actor saw, [T, B, n, ...], from single frames, [n - 1 + T, B, ...]."""
    rows, windows = (torch.arange(size, device=frames.device) for size in is_first.shape)
    past = stack.frames - 1
    episode_start = (rows[:, None] * is_first).cummax(0).values[past:, :, None]
    wanted = rows[past:, None, None] - past + rows[: stack.frames]
    source = torch.maximum(wanted, episode_start) * len(windows) + windows[:, None]
    frames = frames.flatten(0, 1)
    if stack.pads_with_zeros:
        source = torch.where(wanted < episode_start, len(frames), source)
        frames = torch.cat([frames, torch.zeros_like(frames[:1])])
    return frames.index_select(0, source.flatten()).view(*source.shape, *frames.shape[1:])
