"""Tries a plan's networks and the user's functions once, before anything has started."""

import numpy as np
import torch

from repertory.errors import InputError
from repertory.plan import Plan
from repertory.spaces import MASK
from repertory.teams.plan import TeamPlan
from repertory.user_code import users_code
from repertory.warm_start import WarmStart

_STREAMS = 2


def rehearse(plan: Plan, is_new: bool) -> None:
    with users_code(f"Trying {plan.config.algo.name}"):
        plan.trainer(policy := plan.policy())
    for lone in [role.plan for role in plan.roles] if isinstance(plan, TeamPlan) else [plan]:
        _try_exploring(lone)
    if plan.mirror:
        plan.mirror(np.zeros(3, plan.layout.dtype))
    if is_new and plan.config.warm_start:
        WarmStart(plan.config.warm_start).load_policy(policy)


def _try_exploring(plan: Plan) -> None:
    spaces, name = plan.spaces, plan.config.algo.name
    observations = spaces.empty_observations(_STREAMS)
    if spaces.mask == MASK:
        observations[MASK] = np.ones((_STREAMS, spaces.mask_size), np.bool_)
    with users_code(f"Trying {name}"):
        acting, streams = plan.acting(), torch.zeros(_STREAMS, dtype=torch.int64)
        outputs, _ = acting.explore(observations, acting.empty_carry(_STREAMS), streams)
    for field in plan.decisions:
        wanted = (_STREAMS, *field.shape)
        if (found := outputs[field.name].shape if field.name in outputs else None) != wanted:
            raise InputError(
                f"{name}: for {_STREAMS} streams, `explore` must return {field.name} of shape "
                f"{wanted}, but returns {found or 'none'}."
            )
