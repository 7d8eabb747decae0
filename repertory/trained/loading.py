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


def load(
    path: str | os.PathLike[str], *, checkpoint: str | None = None, trust_code: bool = False
) -> TrainedPolicy:
    """Loads one of a run's checkpoints, by default the best if one has been scored.

    `path` may also be a checkpoint's file, or a URL. The environment's code is not needed.
    A network or an algorithm that someone else's run names is imported only with `trust_code`.
    """
    saved = deployed(trusted_checkpoint(path, checkpoint, trust_code))
    plan, acting = acting_from(saved)
    return kind_of(plan.spaces).trained(plan, acting, saved.parts)


def acting_from(checkpoint: Checkpoint) -> tuple[Plan, Acting]:
    plan = stored_plan(checkpoint.config, checkpoint.spaces)
    restore(policy := plan.policy(), checkpoint.parts["policy"])
    return plan, plan.acting(policy)
