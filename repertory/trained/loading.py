"""Loads a trained policy from a run's checkpoint."""

import os

from repertory.agent.acting import Acting, restore
from repertory.agent.deployed import deployed
from repertory.agent.plan import Plan
from repertory.agent.trained import TrainedPolicy
from repertory.planning.kinds import kind_of
from repertory.planning.resolve import stored_plan
from repertory.runs.checkpoint import Checkpoint
from repertory.runs.trusted import trusted_checkpoint
from repertory.transforms.reward_scaling import RETURN, reward_divisor


def load(
    path: str | os.PathLike[str], *, checkpoint: str | None = None, trust_code: bool = False
) -> TrainedPolicy:
    """Loads a trained policy onto the CPU, from a run's folder or a checkpoint's file or URL.

    `checkpoint` is `best`, `latest`, `previous`, `initial` or `step-N`. By default it is the best,
    if one has been scored. The environment's code is not needed, but the run's copy of a network or
    an algorithm of your own is imported. For someone else's run, that needs `trust_code`.
    """
    saved = deployed(trusted_checkpoint(path, checkpoint, trust_code))
    plan, acting = acting_from(saved)
    scale = reward_divisor(plan.config, saved.parts.get("normalizer", {}).get(RETURN))
    return kind_of(plan.spaces).trained(plan, acting, saved.parts, scale)


def acting_from(checkpoint: Checkpoint) -> tuple[Plan, Acting]:
    plan = stored_plan(checkpoint.config, checkpoint.spaces)
    policy = plan.policy()
    restore(policy, checkpoint.parts["policy"])
    return plan, plan.acting(policy)
