"""Steps a group of environment copies as a batch, whatever kind of environment it is."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from gymnasium.vector import VectorEnv

from repertory.envs.games.interface import Game
from repertory.envs.make.factory import EnvFactory
from repertory.envs.outputs.infos import Infos
from repertory.envs.step.faults import Faults
from repertory.envs.step.in_process import InProcessCopies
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
    ended ignores its next action and resets. One that fails is rebuilt, and so has FIRST with no
    end before it.
    `reward` is what led to this row, and 0 for a FIRST one. Where an environment gives final
    rows no step of their own, the other copies wait for them, and add IDLE to their flags.
    """

    spaces: Spaces
    faults: Faults
    infos: Infos
    observations: Observations
    """They include the action mask, once `info` has had one."""
    reward: Array
    flags: Array
    fixed_size: int | None
    """The size of a vector environment that cannot be asked for another."""

    @property
    def has_news(self) -> bool:
        """Whether `receive` may have anything to take in. It is much quicker to ask."""

    def __len__(self) -> int: ...

    def adopt(self, spaces: Any) -> None:
        """Takes on a run's spaces, which say if it has masks, a game's state or shared rewards."""

    def assign(self, attributes: str) -> None:
        """Sets attributes, as a JSON object, for each copy's next reset that is yet to begin."""

    def reset(self, seeds: Sequence[int]) -> None: ...

    def step(self, actions: Array, wanted: Array | None = None) -> None:
        """Starts a step. Copies that are not `wanted` may be left as they are."""

    def abandon(self, copy: int) -> None:
        """Has the copy's next step reset it instead, so that it has FIRST with no end before it.

        Of vector environments, only EnvPool's can. The others go on.
        """

    def receive(self) -> bool:
        """Takes in new rows, and returns whether there were any. Copies still at work are IDLE."""

    def close(self) -> None: ...


def empty_rows(spaces: Spaces, count: int) -> Observations:
    """Returns blank arrays in the form of `Copies.observations`, for a run with these spaces."""
    masks = {MASK: np.ones((count, spaces.mask_size), np.bool_)} if spaces.mask == MASK else {}
    return spaces.empty_observations(count) | masks


def make_copies(
    factory: EnvFactory, first_index: int, count: int, heartbeat: Heartbeat | None = None
) -> InProcessCopies:
    """Makes `count` copies, unless the factory makes vector environments of a fixed size."""
    heartbeat = heartbeat or Heartbeat()
    faults = Faults(factory, first_index)
    first = faults.make(0, count)
    try:
        if isinstance(first, VectorEnv):
            return VectorCopies(first, faults, heartbeat)
        if isinstance(first, Game):
            return TeamCopies(first, faults, heartbeat, count)
        return SingleCopies(first, faults, heartbeat, count)
    except BaseException:
        faults.close()
        raise


def require_spaces(copies: Copies, expected: Spaces, env_id: str) -> None:
    expected = expected.of_env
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
