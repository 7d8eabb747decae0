"""The defaults of a policy that starts as a controller or a clone, and so has something to lose."""

from repertory.agent.plan import Plan
from repertory.config.draft import Draft

_DEFAULTS = {"policy_warmup_updates": 1_000}
"""For any algorithm that has these keys."""


def for_residual(defaults: Draft, plan: Plan) -> Draft:
    config = plan.config
    is_clone = config.starts_gently and not config.warm_start and not plan.algorithm.is_offline
    if not (config.residual or is_clone):
        return defaults
    known = plan.algorithm.settings.model_fields
    keys = {key: value for key, value in _DEFAULTS.items() if key in known}
    origin = "rule: a residual" if config.residual else "rule: a clone on hardware"
    return defaults.ruled({"algo": keys}, origin)
