"""Keeps random actions from what may be hardware, or else warns that it will get some."""

from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.config.references import value_at
from repertory.config.schema import LOG_KEY
from repertory.extend.interface import Buffer
from repertory.extend.needs import Need

_CEILINGS = {
    "epsilon": 0.0,
    "epsilon_decay_steps": 0,
    "initial_deviation": 0.2,
    "noise_correlation": 0.5,
}
"""The highest defaults, for any algorithm that has these keys."""

_RANDOM_KEYS = ("epsilon", "epsilon_decay_steps", "random_first_steps")


def gentle(defaults: Draft, plan: Plan) -> Draft:
    if not plan.config.starts_gently:
        return defaults
    keys = {}
    for key in _CEILINGS.keys() & plan.algorithm.settings.model_fields.keys():
        usual = value_at(defaults.values, f"algo.{key}")
        usual = plan.algorithm.settings.model_fields[key].default if usual is None else usual
        keys[key] = min(usual, _CEILINGS[key])
    return defaults.ruled({"algo": keys}, "rule: a gentle start")


def random_actions(plan: Plan) -> str | None:
    """A warning for a new run that will send random actions outside."""
    config, table = plan.config, plan.table
    if config.env.spaces is None or plan.provides is not Need.ONE_AGENT:
        return None
    if not config.starts_gently:
        if isinstance(table, Buffer):
            what = f"at least {table.warmup_steps:,} uniformly random actions"
        else:
            what = "the random actions of an untrained policy"
        return (
            f"This run will start by sending {what}. If they could harm a device, give it a "
            f"controller, {LOG_KEY} or a warm_start."
        )
    if chosen := [key for key in _RANDOM_KEYS if getattr(plan.settings, key, 0)]:
        return f"This run will send some random actions, since algo.{chosen[0]} is not 0."
    if config.warm_start or config.residual or config.cloning_steps:
        return None
    return "This run will send the random actions of an untrained policy. Raise cloning_steps."
