"""The defaults of a policy that starts as a working controller, and so has something to lose."""

from repertory.agent.plan import Plan
from repertory.config.draft import Draft

_DEFAULTS = {"policy_warmup_updates": 1_000}
"""For any algorithm that has these keys."""


def for_residual(defaults: Draft, plan: Plan) -> Draft:
    if not plan.config.residual:
        return defaults
    known = plan.algorithm.settings.model_fields
    keys = {key: value for key, value in _DEFAULTS.items() if key in known}
    return defaults.ruled({"algo": keys}, "rule: a residual")
