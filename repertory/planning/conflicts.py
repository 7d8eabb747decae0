"""Refuses values that do not fit each other, or the environment's spaces."""

from gymnasium.spaces import Dict

from repertory import algorithms
from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.config.schema import MEMORIES
from repertory.errors import InputError, suggestion
from repertory.extend.interface import Buffer
from repertory.extend.needs import Need
from repertory.extend.settings import OffPolicySettings
from repertory.networks.cnn import images
from repertory.planning.curriculum import check_stages
from repertory.planning.requirements import check_requirements
from repertory.spaces.agent import MASK, summary


def check_spaces(plan: Plan) -> None:
    """Refuses an algorithm that cannot train on the spaces, and names those that can."""
    if objection := plan.objection(plan.algorithm):
        config = plan.config
        known = {name: algorithms.find(name) for name in algorithms.NAMES}
        alike = (n for n, a in known.items() if a.is_offline == plan.algorithm.is_offline)
        others = [name for name in alike if not plan.objection(known[name])]
        cure = "Use" if "agents" in objection else "Change its action space, or use"
        raise InputError(
            f"{config.env.id}: {config.algo.name} {objection}. {cure} --algo {' or '.join(others)}."
        )


def check_hidden_keys(draft: Draft, plan: Plan) -> None:
    """Checks `network.critic_only`, before any default is worked out from what a policy sees."""
    hidden, observation = plan.config.network.critic_only, plan.spaces.observation
    if not hidden or plan.provides is not Need.ONE_AGENT:
        return
    key = "network.critic_only"
    if not isinstance(observation, Dict):
        draft.refuse(key, f"needs a Dict observation, and this is {summary(observation)}")
    for name in set(hidden) - set(observation):
        guess = suggestion(name, observation)
        raise InputError(f"{draft.place(key)}{key}: the observation has no {name}. {guess}")
    if MASK in hidden or all(leaf.path[0] in hidden for leaf in plan.spaces.leaves):
        draft.refuse(key, "hides what the policy needs: its mask, or all that it could see")


def check_codes(draft: Draft, plan: Plan) -> None:
    known = {leaf.name for leaf in plan.spaces.named_leaves if leaf.field.dtype == "uint8"}
    for name in set(plan.config.normalize.codes) - known:
        cure = suggestion(name, known) if known else "Remove it."
        place = draft.place("normalize.codes")
        raise InputError(f"{place}normalize.codes: {name} is no field of uint8. {cure}")


def check_keys(draft: Draft, plan: Plan) -> None:
    """Checks a plan that has all its defaults."""
    check_requirements(draft, plan)
    _check_network(draft, plan)
    if plan.config.lockstep:
        _check_lockstep(draft, plan)
    if plan.config.collect.device != "cpu" and plan.mode.job_episodes:
        problem = f"must be cpu, since {plan.config.algo.name} plays its candidates there"
        draft.refuse("collect.device", problem)
    shards = plan.config.replay.shards
    if plan.config.collect.slots % shards:
        problem = f"is {shards}, and must divide collect.streams and collect.slots"
        draft.refuse("replay.shards", problem)
    if isinstance(plan.table, Buffer):
        _check_buffer(draft, plan, plan.table)
    check_stages(draft, plan)


def _check_network(draft: Draft, plan: Plan) -> None:
    network, spaces = plan.config.network, plan.spaces
    if len([key for key in MEMORIES if getattr(network, key)]) > 1:
        problem = "is one of several recurrent networks, and a policy has one. Remove the others"
        draft.refuse(f"network.{network.memory}", problem)
    no_image = f"finds no image in {summary(spaces.observation)}. Remove it"
    shifts = isinstance(plan.settings, OffPolicySettings) and plan.settings.random_shift
    if shifts and not any(map(images, spaces.members)):
        draft.refuse("algo.random_shift", no_image)
    if network.cnn and network.module:
        draft.refuse("network.cnn", "is not used with network.module. Remove one")
    if network.cnn and not images(spaces):
        draft.refuse("network.cnn", no_image)


def _check_lockstep(draft: Draft, plan: Plan) -> None:
    config = plan.config
    if config.replay.shards > 1:
        draft.refuse("replay.shards", "must be 1 in lockstep")
    if config.collect.device != "cpu":
        problem = "must be cpu in lockstep, which repeats only the CPU's arithmetic"
        draft.refuse("collect.device", problem)
    if not config.collect.balanced:
        draft.refuse("collect.balanced", "must be true in lockstep. Remove it")
    if config.seconds:
        draft.refuse("seconds", "depends on the clock, so lockstep cannot reproduce it. Use steps")


def _check_buffer(draft: Draft, plan: Plan, buffer: Buffer) -> None:
    config, shards = plan.config, plan.config.replay.shards
    if buffer.windows % shards:
        draft.refuse("replay.shards", f"is {shards}, and must divide the windows of a batch")
    if plan.log and plan.mixes_log and buffer.windows % (2 * shards):
        problem = "make half of each batch, so each shard's share of it must be even"
        draft.refuse(plan.log.key, problem)
    if config.network.memory and buffer.window.stride != buffer.window.length:
        problem = f"needs windows that do not overlap, unlike {config.algo.name}'s"
        draft.refuse(f"network.{config.network.memory}", problem)
    if config.steps and config.steps <= buffer.warmup_steps:
        draft.refuse(
            "steps",
            f"is {config.steps:,}, and {config.algo.name} makes no update until after the "
            f"{buffer.warmup_steps:,} of algo.warmup_steps. Raise the one, or lower the other",
        )
