"""Splits a Dict observation into what a policy sees, and what only its critics do."""

from collections.abc import Collection
from dataclasses import replace

from gymnasium.spaces import Dict

from repertory.spaces.agent import Spaces


def without(spaces: Spaces, keys: Collection[str]) -> Spaces:
    if not keys:
        return spaces
    assert isinstance(spaces.observation, Dict)
    parts = [(key, part) for key, part in spaces.observation.items() if key not in keys]
    return replace(spaces, observation=Dict(parts))


def only(spaces: Spaces, keys: Collection[str]) -> Spaces:
    assert isinstance(spaces.observation, Dict)
    parts = [(key, part) for key, part in spaces.observation.items() if key in keys]
    return replace(spaces, observation=Dict(parts), mask=None)
