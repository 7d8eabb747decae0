"""Turns a game's fetched rows into a batch for each policy."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from repertory.agent.batches import batch_of, first_states, to_device
from repertory.experience.rows import TERMINATED, TRUNCATED, Array, Rows, is_step
from repertory.extend.batch import REPEATS, TeamBatch
from repertory.spaces.game import ACTS, FLAGS, GONE, WAITS

if TYPE_CHECKING:
    from repertory.multi_agent.plan import TeamPlan


def team_batch(
    windows: Rows, lanes: Sequence[Rows], weights: Array, plan: "TeamPlan", device: torch.device
) -> TeamBatch:
    states, batches = first_states(windows, plan), []
    for role, own in zip(plan.roles, lanes, strict=True):
        if plan.layout.is_queue:
            own = _without_repeats(own)
        own_states, states = np.hsplit(states, [role.view.lanes * role.plan.state_size])
        own_states = own_states.reshape(len(own), role.plan.state_size)
        own_weights = weights.repeat(role.view.lanes)
        batches.append(batch_of(own, own_states, own_weights, role.plan, device))
    learning = [agent for role in plan.roles for agent in role.agents]
    is_playing = plan.is_ours(windows) & (windows[FLAGS] & GONE == 0)
    flags = np.where(is_playing, windows[FLAGS], 0)[..., learning]
    columns = {
        "is_step": is_step(windows["flags"]),
        "terminated": windows["flags"] & TERMINATED != 0,
        "weight": weights[:, None],
        "is_live": flags & (ACTS | WAITS | TRUNCATED) != 0,
        "acts": flags & ACTS != 0,
    }
    (of_game,) = to_device(device, columns)
    return TeamBatch(batches, **of_game)


def _without_repeats(lanes: Rows) -> Rows:
    """Moves the rows that repeat to the end as padding, so that each step is next to the next."""
    if lanes[REPEATS].any():
        order = np.argsort(lanes[REPEATS], axis=1, kind="stable")
        lanes = np.take_along_axis(lanes, order, axis=1)
        lanes["flags"][lanes[REPEATS]] = 0
    return lanes[[name for name in lanes.dtype.names or () if name != REPEATS]]
