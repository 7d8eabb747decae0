"""Turns fetched rows into a batch on the learner's device."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from repertory.accelerate.packing import upload
from repertory.agent.acting import legal_choices
from repertory.experience.rows import CORRECTED, FIRST, LIFE_LOST, TERMINATED, Array, Rows, is_step
from repertory.extend.batch import IS_CORRECTED, REPEATS, Batch, Inputs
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
    spaces, past = plan.spaces, plan.past_frames
    rows, names = lanes[:, past:], lanes.dtype.names or ()
    stored, unstacked, memory, fields, own = to_device(
        device,
        {field.name: lanes[field.name] for field in spaces.stored_fields},
        {name: lanes[name] for name in names if name == REPEATS or name.startswith(CONTEXT)},
        {field.name: rows[field.name] for field in plan.algorithm.memory},
        _fields(rows, plan),
        {
            "is_first": lanes["flags"] & FIRST != 0,
            "state": state[:, None],
            "action": rows["action"],
            "reward": rows["reward"],
            "is_step": is_step(rows["flags"]),
            "terminated": rows["flags"] & (TERMINATED | LIFE_LOST) != 0,
            "weight": weights[:, None],
        },
    )
    is_first, first_state = own["is_first"], own["state"] if state.size else None
    mask = legal_choices({name: x[past:] for name, x in stored.items()}, spaces, batch_axes=2)
    observations = {leaf.name: stored[leaf.name] for leaf in spaces.leaves}
    if stack := spaces.stack:
        observations = {name: stacked(x, is_first, stack) for name, x in observations.items()}
    return Batch(
        inputs=Inputs(observations | unstacked, is_first[past:], mask, first_state),
        action=own["action"],
        reward=own["reward"],
        is_step=own["is_step"],
        terminated=own["terminated"],
        memory=memory,
        weight=own["weight"],
        fields=fields,
    )


def _fields(rows: Rows, plan: "AgentPlan") -> dict[str, Array]:
    """Only a batch with corrections has their column, so the others need not be searched again."""
    fields = {name: rows[name] for name in plan.batch_fields}
    is_in_game = bool(plan.prefix)
    if not is_in_game and (is_corrected := rows["flags"] & CORRECTED != 0).any():
        fields[IS_CORRECTED] = is_corrected
    return fields


def to_device(device: torch.device, *groups: Mapping[str, Array]) -> list[dict[str, Tensor]]:
    """Each group of columns, time-major, all in one copy. Pixels travel as the bytes they are."""
    columns = [column.swapaxes(0, 1) for group in groups for column in group.values()]
    widened = [x.astype(_WIDENED.get(x.dtype.name, x.dtype), copy=False) for x in columns]
    tensors = iter(upload(widened, device))
    return [{name: next(tensors) for name in group} for group in groups]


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
