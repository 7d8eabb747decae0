"""Turns a game's fetched rows into a batch for each policy."""

from functools import partial

import numpy as np
import torch

from repertory.agent.batches import batch_of, first_states, to_device
from repertory.experience.rows import TERMINATED, TRUNCATED, Array, Rows, is_step
from repertory.extend.batch import TeamBatch
from repertory.multi_agent.plan import TeamPlan
from repertory.multi_agent.roles import closed_up
from repertory.spaces.game import ACTS, FLAGS, GONE, WAITS


def team_batch(windows: Rows, plan: TeamPlan, device: torch.device, weights: Array) -> TeamBatch:
    is_ours, state, batches = plan.is_ours(windows), first_states(windows, plan), []
    for role in plan.roles:
        lanes, columns = role.view.lanes, role.lanes(windows, is_ours)
        if plan.layout.is_queue:
            columns = closed_up(columns)
        ours, state = np.hsplit(state, [lanes * role.plan.state_size])
        ours = ours.reshape(len(windows) * lanes, role.plan.state_size)
        batches.append(batch_of(columns, ours, weights.repeat(lanes), role.plan, device))
    flags = (windows[FLAGS] * is_ours)[..., [agent for r in plan.roles for agent in r.agents]]
    flags[flags & GONE != 0] = 0
    moved = partial(to_device, device=device)
    return TeamBatch(
        batches,
        is_step=moved(is_step(windows["flags"])),
        terminated=moved(windows["flags"] & TERMINATED != 0),
        weight=moved(weights[:, None]),
        is_live=moved(flags & (ACTS | WAITS | TRUNCATED) != 0),
        acts=moved(flags & ACTS != 0),
    )
