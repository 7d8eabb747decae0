"""Refuses observations whose changes are lost where rows keep them as float32."""

import numpy as np

from repertory.agent.plan import Plan
from repertory.envs.check.survey import Survey
from repertory.errors import InputError

_EXACT_INTEGERS = 2**24
_LEAST_LEVELS = 16


def check_rounding(plan: Plan, survey: Survey) -> None:
    """Checks a Sequence's items and what `agents.pad` flattens, which rows keep as float32."""
    for seen in survey.ranges.values():
        if seen.leaf.is_wide and (seen.is_item or (seen.agent and plan.config.agents.pad)):
            low, high = np.asarray([seen.low, seen.high], float).reshape(2, -1)
            size = np.maximum(np.abs(low), np.abs(high))
            gap = np.spacing(size.astype(np.float32))
            is_lost = (size > _EXACT_INTEGERS) & (high - low < _LEAST_LEVELS * gap)
            for index in np.flatnonzero(is_lost):
                holder = "a list" if seen.is_item else "agents.pad"
                raise InputError(
                    f"{seen.leaf.name} stays near {high[index]:g}, and {holder} keeps it as "
                    f"float32, which moves in steps of {gap[index]:g} there. Subtract the offset, "
                    "or declare it float32 if that is fine enough."
                )
