"""Steps a group of environment copies as a batch, whatever kind of environment it is."""

import contextlib
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from gymnasium.vector import VectorEnv

from repertory.envs.games.interface import Game
from repertory.envs.make.factory import EnvFactory
from repertory.envs.outputs.infos import Infos
from repertory.envs.step.faults import Faults
from repertory.envs.step.multi_agent import TeamCopies
from repertory.envs.step.single_agent import SingleCopies
from repertory.envs.step.vector import VectorCopies
from repertory.errors import InputError
from repertory.experience.rows import Array
from repertory.spaces.agent import MASK, Observations, Spaces
from repertory.system.watchdog import Heartbeat


class Copies(Protocol):
    """Once `receive` has taken in a `reset` or `step`, the arrays describe each copy's newest row.

    `flags` is FIRST, TERMINATED, TRUNCATED or 0, and may add LIFE_LOST. A copy whose episode has
    ended ignores its next action and resets. One that fails is rebuilt, and so shows FIRST with no
    end before it.
    `reward` is what led to this row, and 0 for a FIRST one. Where an environment gives final
    rows no step of their own, the other copies wait for them, and add IDLE to their flags.
    """

    spaces: Spaces
    faults: Faults
    infos: Infos
    observations: Observations
    """With the action mask, once `info` has had one."""
    reward: Array
    flags: Array
    fixed_size: int | None
    """The size of a vector environment that cannot be asked for another."""

    @property
    def has_news(self) -> bool:
        """False only while `receive` would be. It is much quicker to ask."""

    def __len__(self) -> int: ...

    def adopt(self, spaces: Any) -> None:
        """A run's spaces say whether it has masks, needs a game's state, or shares rewards."""

    def assign(self, attributes: str) -> None:
        """A JSON object, for each copy's next reset that has not been asked for yet."""

    def reset(self, seeds: Sequence[int]) -> None: ...

    def step(self, actions: Array, wanted: Array | None = None) -> None:
        """Copies that are not `wanted` may be left as they are."""

    def receive(self) -> bool:
        """False while there is nothing new. Copies still at work add IDLE to their flags."""

    def close(self) -> None: ...


InProcessCopies = SingleCopies | TeamCopies | VectorCopies
"""The kinds that live in this process. Their `reset` also takes None, for no seeds."""


def empty_rows(spaces: Spaces, count: int) -> Observations:
    """What `Copies.observations` holds for a run with these spaces."""
    masks = {MASK: np.ones((count, spaces.mask_size), np.bool_)} if spaces.mask == MASK else {}
    return spaces.empty_observations(count) | masks


def make_copies(
    factory: EnvFactory, first_index: int, count: int, heartbeat: Heartbeat | None = None
) -> InProcessCopies:
    """`count` copies, unless the factory makes vector environments of a size of its own."""
    heartbeat = heartbeat or Heartbeat()
    faults = Faults(factory, first_index)
    first = faults.make(0, count)
    try:
        if isinstance(first, VectorEnv):
            return VectorCopies(first, faults, heartbeat, factory.takes_size)
        if isinstance(first, Game):
            return TeamCopies(first, faults, heartbeat, count)
        return SingleCopies(first, faults, heartbeat, count)
    except BaseException:
        with contextlib.suppress(Exception):
            first.close()
        faults.release()
        raise


def require_spaces(copies: Copies, expected: Spaces, env_id: str) -> None:
    if (found := copies.spaces.as_used_in(expected)).json != expected.json:
        copies.close()
        same = str(found) == str(expected)
        raise InputError(
            f"{env_id} has changed: it now has {'other bounds' if same else found}, and the run "
            f"has {expected}. Restore its code, or start a new run."
        )
    copies.adopt(expected)
    if copies.faults.factory.config.strict and expected is not copies.spaces:
        copies.infos.refuses_new_masks = True  # The run's rows have no room for one.
