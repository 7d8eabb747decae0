"""Checks a config against a game, and fills in what follows from the keys under `agents`."""

import json
from dataclasses import replace

from repertory.config.draft import Draft
from repertory.config.kept_code import as_named
from repertory.config.schema import RANDOM, Config
from repertory.extend.interface import Algorithm
from repertory.multi_agent.mapping import PolicyMapping
from repertory.runs.trusted import trusted_checkpoint
from repertory.spaces.game import TeamSpaces


def settled(
    draft: Draft, config: Config, game: TeamSpaces, algorithm: Algorithm
) -> tuple[Config, TeamSpaces]:
    if "follow" not in draft.config.agents.model_fields_set:
        config = _following(config, game)
    mapping = PolicyMapping(config.agents, game, draft.place)
    mapping.check()
    _check_keys(draft, config, algorithm)
    frozen = {}
    for source in mapping.sources:
        if source in game.guests:
            frozen[source] = game.guests[source]
        elif source != RANDOM:
            saved = trusted_checkpoint(source)
            frozen[source] = (json.dumps(as_named(json.loads(saved.config))), saved.spaces)
    state = game.state if algorithm.scope == "context" else None
    return config, replace(game, state=state, sharers=mapping.sharers, guests=frozen)


def _following(config: Config, spaces: TeamSpaces) -> Config:
    """Where agents seem to compete, their mean return says nothing, so one policy's is taken."""
    agents = config.agents
    in_turns = spaces.takes_turns and agents.rewards == "own"
    competes = in_turns or agents.pool or agents.frozen or len(agents.teams) > 1
    evaluation = config.evaluation
    controls = (config.target_return, evaluation.patience, evaluation.roll_back)
    is_judged = evaluation.episodes or any(value is not None for value in controls)
    if not (competes and is_judged):
        return config
    first = next(iter(PolicyMapping(agents, spaces).learners), None)
    return config.model_copy(update={"agents": agents.model_copy(update={"follow": first})})


def _check_keys(draft: Draft, config: Config, algorithm: Algorithm) -> None:
    agents = config.agents
    if agents.policies == "central" and algorithm.scope != "agent":
        problem = f"cannot be central with {config.algo.name}, whose policies act apart"
        draft.refuse("agents.policies", problem)
    if agents.follow is not None and not config.evaluation.episodes:
        draft.refuse(
            "agents.follow",
            f"is {agents.follow}, whose score needs evaluations, and evaluation.episodes is 0. "
            "To go by all agents' training returns instead, set it to null",
        )
