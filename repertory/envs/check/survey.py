"""What an environment has shown and paid during a probe."""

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
    """Of each element of one leaf, in its own dtype."""

    agent: str
    leaf: Leaf
    low: Array
    high: Array
    is_item: bool


class Survey:
    """Follows the first copy."""

    def __init__(self) -> None:
        self.ranges: dict[tuple[str, str], Range] = {}
        self.rewards: set[float] = set()
        """The first few that differ."""
        self.lengths: list[int] = []
        self.steps = self._age = 0
        self.masked_agents: set[str] = set()
        """Of a game, those for which `info` has ruled out a choice."""

    @property
    def codes(self) -> list[str]:
        """The leaves of bytes that have held only small numbers."""
        seen = [r for r in self.ranges.values() if r.leaf.is_pixels and r.high.size]
        dark = (r for r in seen if 0 < int(r.high.max()) * _DARKNESS <= r.leaf.space.high.max())  # type: ignore[attr-defined]
        return sorted({r.leaf.name for r in dark if not r.is_item})

    def see(self, copies: Copies) -> None:
        for agent, leaf, values, is_item in _shown(copies):
            low, high = values.min(0), values.max(0)
            first = Range(agent, leaf, low, high, is_item)
            known = self.ranges.setdefault((agent, leaf.name), first)
            known.low, known.high = np.minimum(known.low, low), np.maximum(known.high, high)
        spaces, shown = copies.spaces, copies.observations
        for index, name in enumerate(spaces.names):
            if name and not spaces.of_agent(index, shown).get(MASK, np.True_).all():
                self.masked_agents.add(name)
        if copies.flags[0] & FIRST:
            self._age = 0
            return
        self.steps, self._age = self.steps + 1, self._age + 1
        if len(self.rewards) < 2:  # The mean of a game's rewards may be 0 whoever wins.
            self.rewards.update(copies.observations.get(EARNED, copies.reward)[:1].ravel().tolist())
        if copies.flags[0] & FINAL:
            self.lengths.append(self._age)


def _shown(copies: Copies) -> Iterator[tuple[str, Leaf, Array, bool]]:
    """Each leaf with a batch of its values: one, or of a list's, one for each item."""
    spaces, shown = copies.spaces, copies.observations
    parts = [
        (spaces.names[agent], leaf, spaces.of_agent(agent, shown)[leaf.name][:1])
        for agent in spaces.present(shown)
        for leaf in spaces.members[agent].leaves
    ]
    parts += [("", leaf, shown[name][:1]) for name, leaf in _state(spaces) if name in shown]
    for agent, leaf, values in parts:
        if not isinstance(leaf.space, Items):
            yield agent, leaf, values, False
        elif values[0, 0, 0]:
            for own, items in leaf.space.unpack(values[0]):
                yield agent, Leaf(f"{leaf.name}/{own.name}", (), own.space), items, True


def _state(spaces: Spaces) -> Iterator[tuple[str, Leaf]]:
    """A game's leaves, each with the name of its column."""
    if (state := getattr(spaces, "state", None)) is not None:
        for leaf in leaves_of(state, "state"):
            yield WORLD + leaf.name.replace("state", "observation", 1), leaf
