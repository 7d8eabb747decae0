"""Splits a Dict observation into what a policy sees, and what only its critics do."""

from collections.abc import Collection
from dataclasses import replace

from gymnasium.spaces import Dict

from repertory.spaces.agent import Spaces


def without(spaces: Spaces, keys: Collection[str]) -> Spaces:
    return _chosen(spaces, keys, False) if keys else spaces


def only(spaces: Spaces, keys: Collection[str]) -> Spaces:
    return replace(_chosen(spaces, keys, True), mask=None)


def _chosen(spaces: Spaces, keys: Collection[str], is_among: bool) -> Spaces:
    assert isinstance(spaces.observation, Dict)
    parts = [(key, part) for key, part in spaces.observation.items() if (key in keys) == is_among]
    return replace(spaces, observation=Dict(parts))
