"""Refuses parts of a config that cannot work together, or with the environment's spaces."""

from collections.abc import Mapping

from repertory import algorithms
from repertory.config.draft import Draft
from repertory.config.schema import Config
from repertory.errors import InputError
from repertory.extend.interface import Algorithm, Buffer, Queue, Trials
from repertory.multi_agent.mapping import PolicyMapping
from repertory.networks.cnn import images
from repertory.spaces.agent import Spaces, summary
from repertory.spaces.game import TeamSpaces


def check_spaces(draft: Draft, algorithm: Algorithm, spaces: Spaces) -> None:
    config = draft.config()
    if objection := _objection(algorithm, spaces):
        others = [n for n in algorithms.NAMES if not _objection(algorithms.find(n), spaces)]
        cure = "Use" if "agents" in objection else "Change its action space, or use"
        raise InputError(
            f"{config.env.id}: {config.algo.name} {objection}. {cure} --algo {' or '.join(others)}."
        )


def check_game(draft: Draft, config: Config, algorithm: Algorithm, mapping: PolicyMapping) -> None:
    mapping.check()
    agents, name = config.agents, config.algo.name
    unscored = (
        f"is {agents.follow}, whose score needs evaluations, and evaluation.episodes is 0. "
        "To go by all agents' training returns instead, set it to null"
    )
    conflicts = {
        (
            "symmetry",
            "is for an environment with one agent. Remove it",
        ): config.symmetry.is_declared,
        ("agents.policies", f"cannot be central with {name}, whose policies act apart"): (
            agents.policies == "central" and algorithm.scope != "agent"
        ),
        ("agents.follow", unscored): (agents.follow is not None and not config.evaluation.episodes),
    }
    _refuse_any(draft, conflicts)


def check_keys(
    draft: Draft, config: Config, table: Queue | Buffer | Trials, spaces: Spaces
) -> None:
    network, mirrors = config.network, config.symmetry.is_declared
    name, evolves = config.algo.name, isinstance(table, Trials)
    shards = config.replay.shards
    kind = "stores no experience" if evolves else "is on-policy"
    unbuffered = f"needs a replay buffer, and {name} {kind}. Remove it"
    not_evolving = f"is for evolution, which {name} is not. Remove it"
    unscaled = f"changes no rank, which is all that {name} goes by. Remove it"
    conflicts = {
        ("agents", f"is for a game of several, and {config.env.id} has one. Remove it"): (
            not isinstance(spaces, TeamSpaces) and config.agents.model_dump(exclude_defaults=True)
        ),
        ("replay.shards", f"must be 1, since {name} stores no experience"): shards > 1 and evolves,
        ("replay.shards", "must be 1 in lockstep"): shards > 1 and config.lockstep,
        ("replay.shards", f"is {shards}, and must divide collect.streams and collect.slots"): (
            config.collect.slots % shards
        ),
        ("replay.shards", f"is {shards}, and must divide the windows of a batch"): (
            isinstance(table, Buffer) and table.windows % shards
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
        ("symmetry", "cannot mirror the stored state of network.lstm. Remove one"): (
            mirrors and network.lstm
        ),
        ("network.cnn", "is not used with network.module. Remove one"): (
            network.cnn and network.module
        ),
        ("network.cnn", f"finds no image in {summary(spaces.observation)}. Remove it"): (
            network.cnn and not images(spaces)
        ),
        ("network.lstm", f"needs windows that do not overlap, unlike {config.algo.name}'s"): (
            network.lstm
            and isinstance(table, Buffer)
            and table.window.stride != table.window.length
        ),
        ("seconds", "depends on the clock, so lockstep cannot reproduce it. Use steps"): (
            config.seconds and config.lockstep
        ),
        ("video_steps", "needs a copy to film, and env.single_instance allows none. Remove it"): (
            config.video_steps and config.env.single_instance
        ),
    }
    _refuse_any(draft, conflicts)


def check_outside(draft: Draft, config: Config, table: Queue | Buffer | Trials) -> None:
    env = config.env
    if env.spaces is None:
        _refuse_any(draft, {("env.realtime", "is for env.spaces. Remove it"): env.realtime})
        return
    unplayable = "needs an environment that actors can make, and env.spaces stands for none"
    given = {
        "env.kwargs": env.kwargs,
        "env.wrappers": env.wrappers,
        "env.max_episode_steps": env.max_episode_steps,
        "env.single_instance": env.single_instance,
        "lockstep": config.lockstep,
        "video_steps": config.video_steps,
    }
    conflicts = {(key, f"{unplayable}. Remove it"): value for key, value in given.items()}
    evolving = ("algo.name", f"is {config.algo.name}, which {unplayable}. Choose another")
    _refuse_any(draft, {**conflicts, evolving: isinstance(table, Trials)})


def _objection(algorithm: Algorithm, spaces: Spaces) -> str | None:
    if not isinstance(spaces, TeamSpaces):
        is_for_teams = algorithm.scope in ("context", "team")
        return (
            "trains several agents, and this has one"
            if is_for_teams
            else algorithm.objection(spaces)
        )
    if algorithm.scope == "alone":
        return "takes no game of several agents"
    if algorithm.scope == "team" and spaces.takes_turns:
        return "needs agents that move at once, and these take turns"
    objections = ((name, algorithm.objection(own)) for name, own in spaces.agents.items())
    return next((f"{objection} for {name}" for name, objection in objections if objection), None)


def _refuse_any(draft: Draft, conflicts: Mapping[tuple[str, str], object]) -> None:
    for (key, problem), applies in conflicts.items():
        if applies:
            raise InputError(f"{draft.place(key)}{key} {problem}.")
