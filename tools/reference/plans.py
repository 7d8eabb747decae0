"""The values that runs really get, from a plan for each algorithm and kind of task."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any
from unittest import mock

import numpy as np
from gymnasium.spaces import Box, Discrete

from repertory import algorithms
from repertory.config.draft import Draft, flattened
from repertory.planning.discount import Length
from repertory.planning.resolve import resolve
from repertory.spaces.agent import Spaces
from repertory.spaces.game import TeamSpaces

Values = dict[str, Any]
"""By dotted key."""


@dataclass(frozen=True)
class Task:
    name: str
    observation_in_words: str
    actions_in_words: str
    observation: Box
    actions: tuple[Box | Discrete, ...]
    """An algorithm gets the first of these that it accepts."""
    episode_steps: int = 1_000


def _vector(size: int) -> Box:
    return Box(-np.inf, np.inf, (size,))


def _continuous(size: int) -> Box:
    return Box(-1, 1, (size,))


TASKS = (
    Task("CartPole", "4 numbers", "2 discrete", _vector(4), (Discrete(2),), 500),
    Task("Pendulum", "3 numbers", "1 continuous", _vector(3), (_continuous(1),), 200),
    Task("HalfCheetah", "17 numbers", "6 continuous", _vector(17), (_continuous(6),)),
    Task("Ant", "105 numbers", "8 continuous", _vector(105), (_continuous(8),)),
    Task(
        "Images",
        "4 × 84 × 84 pixels",
        "6 discrete, or 6 continuous if the algorithm needs those",
        Box(0, 255, (4, 84, 84), np.uint8),
        (Discrete(6), _continuous(6)),
    ),
)
GIVEN = ("env.id", "algo.name", "demonstrations", "defaults")
"""The keys that are set here, and so are no defaults."""


@cache
def resolved(name: str, defaults: str = "current") -> dict[str, Values]:
    """Every key's value, for each task that the algorithm accepts."""
    return {task.name: _values(name, task, spaces, defaults) for task, spaces in _accepted(name)}


def _accepted(name: str) -> Iterator[tuple[Task, Spaces]]:
    algorithm = algorithms.find(name)
    for task in TASKS:
        for action in task.actions:
            spaces = Spaces.of(task.observation, action)
            if algorithm.objection(spaces):
                continue
            if algorithm.scope in ("context", "team"):
                spaces = TeamSpaces.joining({"first": spaces, "second": spaces})
            yield task, spaces
            break


def _values(name: str, task: Task, spaces: Spaces, defaults: str) -> Values:
    given = {"env": {"id": "Task-v0"}, "algo": {"name": name}, "defaults": defaults}
    if algorithms.find(name).is_offline:
        given["demonstrations"] = "logs.npz"
    # The number of slots follows the cores, and the pages must be the same on every machine.
    with mock.patch("os.sched_getaffinity", return_value={0}, create=True):
        config = resolve(Draft(given), spaces, length=Length.declared(task.episode_steps)).config
    values = flattened(config.model_dump(mode="json"))
    return {key: value for key, value in values if key not in GIVEN}
