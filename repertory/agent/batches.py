"""Turns fetched rows into a batch on the learner's device."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from repertory.agent.acting import legal_choices
from repertory.experience.rows import FIRST, LIFE_LOST, TERMINATED, Array, Rows, is_step
from repertory.extend.batch import REPEATS, Batch, Inputs
from repertory.spaces.agent import CONTEXT, Stack

if TYPE_CHECKING:
    from repertory.agent.plan import AgentPlan, Plan

# Torch can convert these, but has few other operations for them, and cannot index them on a GPU.
_WIDENED = {"uint16": "int32", "uint32": "int64", "uint64": "float64"}


def first_states(windows: Rows, plan: "Plan") -> Array:
    """The recurrent state before each window, [windows, size], gathered from its rows."""
    if not plan.state_size:
        return np.empty((len(windows), 0), np.float32)
    parts = windows["state"][:, : plan.layout.window.length].reshape(len(windows), -1)
    missing = max(plan.state_size - parts.shape[1], 0)  # Of a shorter window, which has only zeros.
    return np.pad(parts, [(0, 0), (0, missing)])[:, : plan.state_size]


def batch_of(
    lanes: Rows, state: Array, weights: Array, plan: "AgentPlan", device: torch.device
) -> Batch:
    """One policy's batch. The first rows of its lanes may only complete a stack of frames."""
    moved = partial(to_device, device=device)
    spaces, past = plan.spaces, plan.past_frames
    stored = {field.name: moved(lanes[field.name]) for field in spaces.stored_fields}
    is_first = moved(lanes["flags"] & FIRST != 0)
    mask = legal_choices({name: x[past:] for name, x in stored.items()}, spaces, batch_axes=2)
    observations = {leaf.name: stored[leaf.name] for leaf in spaces.leaves}
    if stack := spaces.stack:
        observations = {name: stacked(x, is_first, stack) for name, x in observations.items()}
    for name in lanes.dtype.names or ():
        if name == REPEATS or name.startswith(CONTEXT):
            observations[name] = moved(lanes[name])
    first_state = moved(state[:, None]) if state.size else None
    rows = lanes[:, past:]
    return Batch(
        inputs=Inputs(observations, is_first[past:], mask, first_state),
        action=moved(rows["action"]),
        reward=moved(rows["reward"]),
        is_step=moved(is_step(rows["flags"])),
        terminated=moved(rows["flags"] & (TERMINATED | LIFE_LOST) != 0),
        memory={field.name: moved(rows[field.name]) for field in plan.algorithm.memory},
        weight=moved(weights[:, None]),
        fields={name: moved(rows[name]) for name in plan.batch_fields},
    )


def to_device(column: Array, device: torch.device) -> Tensor:
    """Time-major, and in its own dtype, so that pixels stay bytes until they are on the device."""
    source = column.swapaxes(0, 1)
    source = source.astype(_WIDENED.get(source.dtype.name, source.dtype), copy=False)
    if device.type != "cuda":
        return torch.from_numpy(np.array(source, order="C")).to(device)
    dtype = torch.from_numpy(np.empty(0, source.dtype)).dtype
    pinned = torch.empty(source.shape, dtype=dtype, pin_memory=True)
    pinned.numpy()[...] = source
    return pinned.to(device, non_blocking=True)


def stacked(frames: Tensor, is_first: Tensor, stack: Stack) -> Tensor:
    """The stacks that the actor saw, [T, B, n, ...], from single frames, [n - 1 + T, B, ...]."""
    rows, windows = (torch.arange(size, device=frames.device) for size in is_first.shape)
    past = stack.frames - 1
    episode_start = torch.where(is_first, rows[:, None], 0).cummax(0).values[past:, :, None]
    wanted = rows[past:, None, None] - past + rows[: stack.frames]
    source = torch.maximum(wanted, episode_start) * len(windows) + windows[:, None]
    frames = frames.flatten(0, 1)
    if stack.pads_with_zeros:
        source = torch.where(wanted < episode_start, len(frames), source)
        frames = torch.cat([frames, torch.zeros_like(frames[:1])])
    return frames.index_select(0, source.flatten()).view(*source.shape, *frames.shape[1:])
