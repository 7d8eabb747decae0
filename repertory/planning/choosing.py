"""`algo: auto`: chooses an algorithm from the spaces, the budget and the environment's speed."""

from collections.abc import Callable

from repertory.algorithms import NAMES, find
from repertory.config.draft import Draft
from repertory.config.schema import AUTO, NO_ENV, Config
from repertory.envs.step.pace import Pace
from repertory.extend.needs import Need
from repertory.extend.policies import needs_bounded_actions, needs_discrete_actions
from repertory.planning.requirements import required
from repertory.planning.warm_start import WarmStart
from repertory.spaces.agent import Spaces
from repertory.system.machine import usable_cores

_ON_POLICY_STEPS = 500_000
"""The budget below which reusing steps gains more than PPO's cheap updates do."""
_USUAL_SECONDS = 1800
_COPIES = 32


def with_algorithm(
    draft: Draft, spaces: Spaces, pace: Pace | None, explain: Callable[[str], None]
) -> Draft:
    """The draft with an algorithm in place of `auto`. `pace` is that of a step, if known."""
    if draft.config.algo.name != AUTO:
        return draft
    name, reason = _choice(draft.config, spaces, pace)
    explain(f"Chose {name}, since {reason}.")
    return draft.ruled({"algo": {"name": name}}, f"auto: {reason}")


def _choice(config: Config, spaces: Spaces, pace: Pace | None) -> tuple[str, str]:
    if (
        config.warm_start
        and (name := WarmStart(config.warm_start).algorithm) in NAMES
        and not find(name).is_offline
    ):
        return name, "warm_start was trained with it"
    if config.env.id == NO_ENV:
        is_mixed = needs_bounded_actions(spaces) and needs_discrete_actions(spaces)
        return "bc" if is_mixed else "iql", "there is data, and no environment"
    if not any(map(needs_bounded_actions, spaces.members)):
        name, actions = "sac", "continuous"
    elif not any(map(needs_discrete_actions, spaces.members)):
        name, actions = "dqn", "discrete"
    else:
        return "ppo", "the actions are neither all discrete, nor all continuous and bounded"
    reuses = f"and it learns {actions} actions from fewer steps than ppo"
    if any(need is Need.BUFFER for _, need in required(config)):
        return name, "the config has keys for a replay buffer"
    if config.steps and config.steps < _ON_POLICY_STEPS:
        return name, f"the budget is only {config.steps:,} steps, {reuses}"
    if config.clones_controller:
        return name, f"an outside environment has a controller to warm up with, {reuses}"
    if config.env.single_instance or config.env.realtime:
        return name, f"the environment cannot be run faster, {reuses}"
    if pace and not config.lockstep and (config.seconds or not config.steps):
        each = max(pace.seconds / _COPIES, pace.computing / usable_cores())
        seconds = config.seconds or _USUAL_SECONDS
        if seconds < each * _ON_POLICY_STEPS:
            steps = float(f"{seconds / each:.2g}")
            return name, f"{seconds:,g} seconds allow only about {steps:,.0f} steps, {reuses}"
    return "ppo", "steps are plentiful, and its updates cost the least"
