"""The interface of whatever changes experience between the environment and the loss."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from repertory.config.schema import Config
from repertory.experience.rows import Array, Field, Rows, Window
from repertory.extend.batch import Batch
from repertory.extend.interface import Clock, Update
from repertory.extend.needs import Need
from repertory.spaces.agent import Spaces

if TYPE_CHECKING:
    from repertory.agent.plan import Plan


@dataclass(frozen=True)
class Start:
    """What a transform is given when a learner starts or resumes."""

    policy: Any
    """The policy that learns from its batches."""
    device: torch.device
    """The learner's."""
    is_new: bool
    """The weights are random: they come from no checkpoint and no warm start."""
    moments: Callable[[str], Array | None]
    """The current [count, mean, variance] of one of its `statistics`, or None before any step."""
    add_samples: Callable[[Mapping[str, Array], int], None]
    """Adds samples to the normaliser by name, with the weight of so many steps."""
    plan: "Plan"
    """The run's resolved config, and what follows from it."""


class Transform(nn.Module):
    """Changes experience between the environment and the loss. Every hook is optional.

    Actors and learners each make their own instances, so keep `__init__` cheap. In a game each
    policy has its own, and sees each of its agents as if that were alone. The learner's instance
    is moved to its device, and its `state_dict` is in every checkpoint.

    Rows are NumPy records of shape [streams or windows, rows]. Their columns are the raw
    observation's leaves, `action`, `reward`, `flags` and the `fields`.
    """

    requires: Sequence[Need] = ()
    """What a run must provide, besides batches. One that does not is refused before it starts."""

    fields: Sequence[Field] = ()
    """Columns that it adds to every row. They start at zero, and its hooks on actors fill them."""

    info_keys: Sequence[str] = ()
    """Numbers in `info` that it needs. Every row gets a column `info/KEY` with the number that its
    step reported, or 0. In a game, that is its share of the mean over the agents."""

    statistics: Mapping[str, int] = {}
    """The names and sizes of running statistics that the run keeps of its `samples`."""

    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__()
        self.config = config
        """The run's."""
        self.spaces = spaces
        """As its policy sees them."""
        self.metrics: dict[str, Tensor] = {}
        """Scalars that are logged with those of the update."""

    def check(self, plan: "Plan", is_new: bool) -> None:
        """Runs once before training or a resume, and may raise an InputError."""

    def on_rows(self, rows: Rows) -> None:
        """On an actor, follows each stream's observations in order, and fills its `fields`.

        The first row is the last of the call before. Only observations and the flags that start
        and end episodes are final.
        """

    def on_segments(self, segments: Rows, rng: np.random.Generator) -> None:
        """On an actor, fills its `fields` in finished segments, which overlap a little."""

    def samples(self, rows: Rows) -> Mapping[str, Array]:
        """On an actor, gives values for its `statistics`, or in place of an observation's own.

        It is given every row once, in order.
        """
        return {}

    def on_start(self, start: Start) -> None:
        """On a learner, builds any networks of its own. A checkpoint is restored afterwards."""

    def on_windows(self, windows: Rows, rng: np.random.Generator) -> Rows:
        """On a learner, returns a changed copy of the read-only rows that will make a batch.

        It runs in a background thread, during the update before.
        """
        return windows

    def on_batch(self, batch: Batch, clock: Clock) -> Batch:
        """On a learner, returns a changed copy of a batch, just before the update.

        Rewards are still in the environment's units. Its own columns are in `batch.fields`.
        """
        return batch

    def after_update(self, update: Update, clock: Clock) -> None:
        """On a learner, follows each update, and may change the policy before actors get it."""

    def on_evaluation(self, result: Mapping[str, Any]) -> None:
        """On a learner, is given each evaluation's result, as `evaluate --json` prints it."""

    def has_hook(self, name: str) -> bool:
        """Whether its class has its own version of that method."""
        return getattr(type(self), name) is not getattr(Transform, name)


class LogTransform(Transform, ABC):
    """Brings logged experience: half of a buffer's batches, and all of an offline run's.

    A run has one instance, with the spaces and the published policy of a whole game.
    """

    @abstractmethod
    def draw(self, count: int, window: Window, rng: np.random.Generator) -> Rows:
        """So many windows, as the run's table would give them."""


@dataclass(frozen=True)
class TransformSpec:
    """A transform that a config asks for."""

    key: str
    """The config's key for it, for messages."""
    name: str
    """Of its part of a checkpoint."""
    kind: type[Transform]
    reference: str | None = None
    """The id of a user's own class."""
    arguments: Mapping[str, Any] | None = None
