"""Typing the value that a key would have had anyway changes no other key."""

from itertools import combinations

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from repertory import algorithms
from repertory.config.draft import Draft, leaves
from repertory.planning.resolve import resolve
from repertory.spaces.agent import Spaces
from repertory.spaces.game import TeamSpaces

VECTOR, PICTURE = Box(-1, 1, (8,)), Box(0, 255, (4, 84, 84), np.uint8)
TRIALS = 10
ASK_FOR_MORE = {"replay.rows", "algo.updates_per_step"}
"""Whoever sets one wants just that many, so `replay.bytes` rises, or spare updates are left out."""


def values_of(keys, spaces):
    draft = Draft()
    draft.update(keys, "test")
    return dict(leaves(resolve(draft, spaces).config.model_dump(mode="json")))


def task_for(name, observation):
    algorithm = algorithms.find(name)
    candidates = (Spaces.of(observation, action) for action in (Box(-1, 1, (4,)), Discrete(3)))
    spaces = next(each for each in candidates if not algorithm.objection(each))
    if algorithm.scope in ("context", "team"):
        spaces = TeamSpaces.joining({"first": spaces, "second": spaces})
    logs = {"demonstrations": "logs.npz"} if algorithm.is_offline else {}
    return {"env.id": "Any", "algo.name": name, **logs}, spaces


@pytest.mark.parametrize("observation", [VECTOR, PICTURE], ids=["vector", "picture"])
@pytest.mark.parametrize("name", algorithms.NAMES)
def test_typing_a_default_changes_nothing(name, observation):
    """Each key is typed in its own half of the trials, so any two keys are tried apart."""
    given, spaces = task_for(name, observation)
    usual = values_of(given, spaces)
    keys = sorted(usual.keys() - given.keys() - ASK_FOR_MORE)
    halves = list(combinations(range(TRIALS), TRIALS // 2))
    assert len(keys) <= len(halves)
    for trial in range(TRIALS):
        typed = {key: usual[key] for key, half in zip(keys, halves, strict=False) if trial in half}
        assert values_of(typed | given, spaces) == usual


def test_typing_the_length_of_brief_rollouts_keeps_what_makes_up_for_them():
    given, spaces = task_for("ppo", VECTOR)
    usual = values_of(given := given | {"collect.streams": 256, "defaults": "classic"}, spaces)
    typed = {"collect.block_length": usual["collect.block_length"]}
    assert usual["algo.refresh_advantages"]
    assert values_of(given | typed, spaces) == usual
