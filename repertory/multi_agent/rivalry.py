"""Tells from a game's returns whether their mean over the agents can rank its policies."""

import itertools
from collections.abc import Sequence

import numpy as np

from repertory.config.schema import AgentsConfig
from repertory.multi_agent.mapping import stem_of

_OPPOSED = -0.9
"""The correlation of two agents' returns, below which one's gain is the other's loss."""
_LEAST_EPISODES = 5


def may_be_rivals(
    config: AgentsConfig, names: Sequence[str], returns: Sequence[Sequence[float]]
) -> bool:
    """For a game whose config names no sides. `returns` is [episodes, agents].

    Agents of different kinds that earn differently may be predators and prey, whose mean falls as
    either side learns. Agents of one kind count as rivals only if their returns are opposed.
    """
    is_one_side = len(config.teams) == 1 or config.policies == "central"
    if len(names) < 2 or not returns or config.follow is not None or is_one_side:
        return False
    by_agent = zip(names, np.transpose(returns), strict=True)
    for (name, ours), (other, theirs) in itertools.combinations(by_agent, 2):
        if stem_of(name) != stem_of(other) and not np.allclose(ours, theirs):
            return True
        varies = len(ours) >= _LEAST_EPISODES and ours.std() and theirs.std()
        if varies and np.corrcoef(ours, theirs)[0, 1] < _OPPOSED:
            return True
    return False
