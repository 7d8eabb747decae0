"""The statistics that a plan's normaliser keeps."""

import math

import numpy as np

from repertory.agent.plan import Plan
from repertory.multi_agent.plan import TeamPlan


def moment_sizes(plan: Plan) -> dict[str, int]:
    """The number of elements in each, by its name in reports and checkpoints."""
    returns = {"return": 1} if plan.config.normalize.rewards else {}
    if not isinstance(plan, TeamPlan):
        shapes = {field.name: field.shape for field in plan.spaces.stored_fields}
        return returns | {name: math.prod(shapes[name]) for name in plan.normalized_fields}
    sizes, rows = dict(returns), np.zeros((1, 2), plan.layout.dtype)
    for role in plan.roles:
        lanes = role.lanes(rows, plan.is_ours(rows))
        own = returns | {name: lanes[name][0, 0].size for name in role.normalized_fields}
        sizes |= {role.prefix + name: size for name, size in own.items()}
    return sizes
