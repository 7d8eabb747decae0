"""Keeps evaluations from taking the cores that a slow simulator needs for training."""

from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.envs.check.probe import Probe
from repertory.envs.step.pace import Pace

_SHARE = 0.25


def spaced(draft: Draft, plan: Plan, tried: Probe) -> Draft:
    """Bounds them by a share, since the check may not have seen how long an episode is.

    A simulator that only waits plays them beside training, at no cost. Limits need them all.
    """
    computing = Pace(steps=1, computing=tried.pace.computing + tried.elsewhere)
    is_open = "every" not in draft.config.evaluation.model_fields_set
    needs_all = plan.config.constraints or plan.config.lockstep
    if not (is_open and plan.mode.collects and computing.is_slow()) or needs_all:
        return draft
    return draft.filled({"evaluation": {"max_share": _SHARE}}, "check: steps keep a core busy")
