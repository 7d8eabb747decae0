"""Turns one agent's logged episodes into rows like a run's own."""

from collections.abc import Mapping

import numpy as np
from gymnasium.spaces import Box

from repertory.agent.plan import Plan
from repertory.errors import InputError
from repertory.experience.rows import Array, Rows, is_step
from repertory.logs.episodes import Episode, checked
from repertory.logs.exactness import require_exact, require_masks
from repertory.logs.files import Log, joined
from repertory.spaces.actions import first_choices
from repertory.spaces.agent import MASK, Spaces


def agent_rows(log: Log, plan: Plan, must_be_exact: bool) -> Rows:
    """If it `must_be_exact`, logs are refused that could be used, but not exactly."""
    if log.game:
        raise InputError(f"It holds a game's episodes, and {plan.config.env.id} has one agent.")
    return episode_rows(log, plan, plan.spaces, plan.layout.dtype, must_be_exact)


def episode_rows(
    log: Log, plan: Plan, spaces: Spaces, dtype: np.dtype[np.void], must_be_exact: bool
) -> Rows:
    """The episodes of an agent with these spaces, end to end."""
    episodes = checked(log.episodes, spaces)
    if plan.mixes_log and MASK in episodes[0].observations:
        episodes = checked(map(_with_last_mask, episodes), spaces)
    columns = joined(episodes)
    rows = np.zeros(len(columns["flags"]), dtype)
    for leaf in spaces.leaves:
        rows[leaf.name] = columns[leaf.name][:, -1] if spaces.stack else columns[leaf.name]
    rows["reward"] = columns.get("reward", 0)
    rows["flags"] = columns["flags"]
    steps = is_step(rows["flags"])
    rows["action"][steps] = stored_actions(columns, spaces)[steps]
    if spaces.mask == MASK:
        rows[MASK] = columns.get(MASK, True)
        rows[MASK][~steps & ~rows[MASK].any(1)] = True
    if must_be_exact:
        if plan.mixes_log:
            require_masks(spaces, episodes, plan.config.algo.name)
        require_exact(spaces, episodes, rows)
    return rows


def stored_actions(columns: Mapping[str, Array], spaces: Spaces) -> Array:
    """From the environment's form to that of rows: one array, with choices counted from 0."""
    leaves = {leaf.name: leaf for leaf in spaces.action_leaves}
    parts = []
    for name in spaces.structure.places if spaces.structure else leaves:
        values, space = columns[name], leaves[name].space
        if isinstance(space, Box):
            values = values.clip(space.low, space.high)
        else:
            values = values - first_choices(space)
        parts.append(values.reshape(len(values), -1))
    return np.hstack(parts).reshape(-1, *spaces.action_field.shape)


def _with_last_mask(episode: Episode) -> Episode:
    """A value is bootstrapped from the best legal action, so the last mask must be known."""
    is_known = episode.terminated or episode.observations[MASK][-1].any()
    return episode if is_known else episode.without_last_step()
