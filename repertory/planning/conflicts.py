"""Refuses parts of a config that cannot work together, or with the environment's spaces."""

from repertory import algorithms
from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.config.schema import MEMORIES
from repertory.errors import InputError, suggestion
from repertory.extend.interface import Buffer, Trials
from repertory.extend.settings import OffPolicySettings
from repertory.networks.cnn import images
from repertory.spaces.agent import summary


def check_spaces(plan: Plan) -> None:
    if objection := plan.objection(plan.algorithm):
        config = plan.config
        known = {name: algorithms.find(name) for name in algorithms.NAMES}
        alike = (n for n, a in known.items() if a.is_offline == plan.algorithm.is_offline)
        others = [name for name in alike if not plan.objection(known[name])]
        cure = "Use" if "agents" in objection else "Change its action space, or use"
        raise InputError(
            f"{config.env.id}: {config.algo.name} {objection}. {cure} --algo {' or '.join(others)}."
        )


def check_codes(draft: Draft, plan: Plan) -> None:
    known = {leaf.name for leaf in plan.spaces.named_leaves if leaf.field.dtype == "uint8"}
    for name in set(plan.config.normalize.codes) - known:
        cure = suggestion(name, known) if known else "Remove it."
        place = draft.place("normalize.codes")
        raise InputError(f"{place}normalize.codes: {name} is no field of uint8. {cure}")


def check_keys(draft: Draft, plan: Plan) -> None:
    config, table, spaces = plan.config, plan.table, plan.spaces
    network, mirrors = config.network, config.symmetry.is_declared
    name, evolves = config.algo.name, isinstance(table, Trials)
    shards, memory = config.replay.shards, f"network.{network.memory}"
    kind = "stores no experience" if evolves else "is on-policy"
    unbuffered = f"needs a replay buffer, and {name} {kind}. Remove it"
    not_evolving = f"is for evolution, which {name} is not. Remove it"
    unscaled = f"changes no rank, which is all that {name} goes by. Remove it"
    warmup = table.warmup_steps if isinstance(table, Buffer) else 0
    idle = (
        f"is {config.steps or 0:,}, and {name} makes no update until after the {warmup:,} of "
        "algo.warmup_steps. Raise the one, or lower the other"
    )
    conflicts = {
        ("replay.shards", f"must be 1, since {name} stores no experience"): shards > 1 and evolves,
        ("replay.shards", "must be 1 in lockstep"): shards > 1 and config.lockstep,
        ("replay.shards", f"is {shards}, and must divide collect.streams and collect.slots"): (
            config.collect.slots % shards
        ),
        ("replay.shards", f"is {shards}, and must divide the windows of a batch"): (
            isinstance(table, Buffer) and table.windows % shards
        ),
        ("collect.device", f"must be cpu, since {name} plays its candidates there"): (
            config.collect.device != "cpu" and evolves
        ),
        ("collect.device", "must be cpu in lockstep, which repeats only the CPU's arithmetic"): (
            config.collect.device != "cpu" and config.lockstep
        ),
        ("generations", not_evolving): config.generations and not evolves,
        ("keep_generations", not_evolving): config.keep_generations and not evolves,
        ("normalize.rewards", unscaled): config.normalize.rewards and evolves,
        ("normalize.reward_clip", f"does not apply to {name}, which ranks raw returns"): (
            config.normalize.reward_clip and evolves
        ),
        ("replay.prioritized", unbuffered): config.replay.prioritized
        and not isinstance(table, Buffer),
        ("symmetry", unbuffered): mirrors and not isinstance(table, Buffer),
        (memory, "is one of several memories, and a network has one. Remove the others"): (
            sum(bool(getattr(network, key)) for key in MEMORIES) > 1
        ),
        ("symmetry", f"cannot mirror the stored state of {memory}. Remove one"): (
            mirrors and network.memory
        ),
        ("algo.random_shift", f"finds no image in {summary(spaces.observation)}. Remove it"): (
            isinstance(plan.settings, OffPolicySettings)
            and plan.settings.random_shift
            and not any(map(images, spaces.members))
        ),
        ("network.cnn", "is not used with network.module. Remove one"): (
            network.cnn and network.module
        ),
        ("network.cnn", f"finds no image in {summary(spaces.observation)}. Remove it"): (
            network.cnn and not images(spaces)
        ),
        (memory, f"needs windows that do not overlap, unlike {config.algo.name}'s"): (
            network.memory
            and isinstance(table, Buffer)
            and table.window.stride != table.window.length
        ),
        ("collect.balanced", "must be true in lockstep. Remove it"): (
            config.lockstep and not config.collect.balanced
        ),
        ("collect.workers", "must be false with env.single_instance. Remove it"): (
            config.env.single_instance and config.collect.workers
        ),
        ("seconds", "depends on the clock, so lockstep cannot reproduce it. Use steps"): (
            config.seconds and config.lockstep
        ),
        ("video_steps", "needs a copy to film, and env.single_instance allows none. Remove it"): (
            config.video_steps and config.env.single_instance
        ),
        ("steps", idle): config.steps and config.steps <= warmup,
    }
    draft.refuse_any(conflicts)


def check_outside(draft: Draft, plan: Plan) -> None:
    config, env = plan.config, plan.config.env
    if env.spaces is None:
        draft.refuse_any({("env.realtime", "is for env.spaces. Remove it"): env.realtime})
        return
    unplayable = "needs an environment that actors can make, and env.spaces stands for none"
    given = {
        "env.backend": env.backend != "gymnasium",
        "env.kwargs": env.kwargs,
        "env.wrappers": env.wrappers,
        "env.max_episode_steps": env.max_episode_steps,
        "env.episodic_life": env.episodic_life,
        "env.single_instance": env.single_instance,
        "collect.workers": config.collect.workers,
        "lockstep": config.lockstep,
        "video_steps": config.video_steps,
    }
    conflicts = {(key, f"{unplayable}. Remove it"): value for key, value in given.items()}
    evolving = ("algo.name", f"is {config.algo.name}, which {unplayable}. Choose another")
    draft.refuse_any({**conflicts, evolving: plan.trials})
