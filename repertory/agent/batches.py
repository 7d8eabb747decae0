"""Turns fetched rows into a batch on the learner's device."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor

from repertory.agent.acting import legal_choices
from repertory.agent.plan import Plan
from repertory.experience.rows import FIRST, TERMINATED, TRUNCATED, Array, Rows, is_step
from repertory.extend.batch import REPEATS, Batch, Inputs, TeamBatch
from repertory.multi_agent.plan import TeamPlan
from repertory.multi_agent.roles import closed_up
from repertory.spaces.agent import CONTEXT, Stack
from repertory.spaces.game import ACTS, FLAGS, WAITS
from repertory_learner import transfer


def to_batch(
    windows: Rows, plan: Plan, device: torch.device, weights: Array | None = None
) -> Batch | TeamBatch:
    if plan.mirror:
        # Windows come in a random order, so every second one is a random half.
        windows = windows.copy()
        plan.mirror(windows[1::2])
    weights = np.ones(len(windows), np.float32) if weights is None else weights
    state = np.empty((len(windows), 0), np.float32)
    if plan.state_size:
        parts = windows["state"][:, : plan.layout.window.length]
        state = parts.reshape(len(windows), -1)[:, : plan.state_size]
    if isinstance(plan, TeamPlan):
        return _team_batch(windows, state, weights, plan, device)
    columns = {name: windows[name] for name in windows.dtype.names or ()}
    return _batch(columns, state, weights, plan, device)


def _batch(
    columns: Mapping[str, Array], state: Array, weights: Array, plan: Plan, device: torch.device
) -> Batch:
    moved = partial(transfer.moved, device=device)
    spaces, past = plan.spaces, plan.past_frames
    fields = {field.name: moved(columns[field.name]) for field in spaces.stored_fields}
    is_first = moved(columns["flags"] & FIRST != 0)
    mask = legal_choices({name: f[past:] for name, f in fields.items()}, spaces, batch_axes=2)
    observations = {leaf.name: fields[leaf.name] for leaf in spaces.leaves}
    if stack := spaces.stack:
        observations = {name: stacked(f, is_first, stack) for name, f in observations.items()}
    extras = (name for name in columns if name == REPEATS or name.startswith(CONTEXT))
    observations |= {name: moved(columns[name]) for name in extras}
    rows = {name: column[:, past:] for name, column in columns.items()}
    return Batch(
        inputs=Inputs(
            observations, is_first[past:], mask, moved(state[:, None]) if state.size else None
        ),
        action=moved(rows["action"]),
        reward=moved(rows["reward"]),
        is_step=moved(is_step(rows["flags"])),
        terminated=moved(rows["flags"] & TERMINATED != 0),
        memory={field.name: moved(rows[field.name]) for field in plan.algorithm.memory},
        weight=moved(weights[:, None]),
    )


def _team_batch(
    windows: Rows, state: Array, weights: Array, plan: TeamPlan, device: torch.device
) -> TeamBatch:
    is_ours, batches = plan.is_ours(windows), []
    for role in plan.roles:
        lanes, columns = role.view.lanes, role.lanes(windows, is_ours)
        if plan.layout.is_queue:
            columns = closed_up(columns)
        ours, state = np.hsplit(state, [lanes * role.plan.state_size])
        ours = ours.reshape(len(windows) * lanes, role.plan.state_size)
        batches.append(_batch(columns, ours, weights.repeat(lanes), role.plan, device))
    flags = (windows[FLAGS] * is_ours)[..., [agent for r in plan.roles for agent in r.agents]]
    moved = partial(transfer.moved, device=device)
    return TeamBatch(
        batches,
        is_step=moved(is_step(windows["flags"])),
        terminated=moved(windows["flags"] & TERMINATED != 0),
        weight=moved(weights[:, None]),
        is_live=moved(flags & (ACTS | WAITS | TRUNCATED) != 0),
        acts=moved(flags & ACTS != 0),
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
