"""Sums up the observations and rewards that an environment has given during a probe."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from repertory.envs.step.copies import Copies
from repertory.experience.rows import FINAL, FIRST, Array
from repertory.spaces.agent import MASK, Spaces
from repertory.spaces.game import EARNED, WORLD
from repertory.spaces.leaves import Items, Leaf, leaves_of

# A picture that is this much darker than its bound is more likely a grid of category numbers.
_DARKNESS = 8


@dataclass
class Range:
    """The lowest and highest value of each element of one leaf, in its own dtype."""

    agent: str
    leaf: Leaf
    low: Array
    high: Array
    is_item: bool


class Survey:
    """What the first copy has given so far."""

    def __init__(self) -> None:
        self.ranges: dict[tuple[str, str], Range] = {}
        self.rewards: set[float] = set()
        """The first few rewards that differ."""
        self.lengths: list[int] = []
        self.steps = self._age = 0
        self.masked_agents: set[str] = set()
        """The agents of a game for which `info` has ruled out an action."""

    @property
    def codes(self) -> list[str]:
        """The leaves of bytes that have held only small numbers."""
        names = set()
        for seen in self.ranges.values():
            if seen.leaf.is_pixels and seen.high.size and not seen.is_item:
                bound = seen.leaf.space.high.max()  # type: ignore[attr-defined]
                if 0 < int(seen.high.max()) * _DARKNESS <= bound:
                    names.add(seen.leaf.name)
        return sorted(names)

    def see(self, copies: Copies) -> None:
        for agent, leaf, values, is_item in _leaves(copies):
            low, high = values.min(0), values.max(0)
            first = Range(agent, leaf, low, high, is_item)
            known = self.ranges.setdefault((agent, leaf.name), first)
            known.low, known.high = np.minimum(known.low, low), np.maximum(known.high, high)
        spaces, observations = copies.spaces, copies.observations
        for index, name in enumerate(spaces.names):
            if name and not spaces.of_agent(index, observations).get(MASK, np.True_).all():
                self.masked_agents.add(name)
        if copies.flags[0] & FIRST:
            self._age = 0
            return
        self.steps, self._age = self.steps + 1, self._age + 1
        if len(self.rewards) < 2:  # The mean of a game's rewards may be 0 whoever wins.
            self.rewards.update(copies.observations.get(EARNED, copies.reward)[:1].ravel().tolist())
        if copies.flags[0] & FINAL:
            self.lengths.append(self._age)


def _leaves(copies: Copies) -> Iterator[tuple[str, Leaf, Array, bool]]:
    """Yields each leaf with a batch of its values: one, or for a list, one for each item."""
    spaces, observations = copies.spaces, copies.observations
    parts = [
        (spaces.names[agent], leaf, spaces.of_agent(agent, observations)[leaf.name][:1])
        for agent in spaces.present(observations)
        for leaf in spaces.members[agent].leaves
    ]
    parts += [
        ("", leaf, observations[name][:1]) for name, leaf in _state(spaces) if name in observations
    ]
    for agent, leaf, values in parts:
        if not isinstance(leaf.space, Items):
            yield agent, leaf, values, False
        elif values[0, 0, 0]:
            for own, items in leaf.space.unpack(values[0]):
                yield agent, Leaf(f"{leaf.name}/{own.name}", (), own.space), items, True


def _state(spaces: Spaces) -> Iterator[tuple[str, Leaf]]:
    """Yields the leaves of a game's state, each with the name of its column."""
    if (state := getattr(spaces, "state", None)) is not None:
        for leaf in leaves_of(state, "state"):
            yield WORLD + leaf.name.replace("state", "observation", 1), leaf
