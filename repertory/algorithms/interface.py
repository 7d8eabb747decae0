"""What an algorithm gives the services, and what it gets from them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from repertory.config.schema import Config
from repertory.config.types import Fraction, Section
from repertory.networks.features import Features
from repertory.rows import Field, Window
from repertory.spaces import Spaces


class Settings(Section):
    """The keys under `algo`. An algorithm adds its own."""

    name: str
    gamma: Fraction = 0.99


@dataclass(frozen=True)
class Queue:
    """On-policy experience: each batch is one block from every slot, and is trained on once."""

    max_lag: int
    """How many batches the actors may collect ahead of the learner."""


@dataclass(frozen=True)
class Buffer:
    """Off-policy experience: each batch is drawn uniformly from all that is stored."""

    window: Window
    windows: int
    """How many make a batch."""
    ratio: float
    """Rows trained on per step collected."""
    warmup_steps: int


@dataclass(frozen=True)
class Batch:
    """Windows of rows on the learner's device, time-major: every tensor is [rows, windows, ...].

    Rows that are not steps have no meaningful action, reward or memory.
    """

    observations: dict[str, Tensor]
    """Raw. `Policy.features` normalises them."""
    action: Tensor
    reward: Tensor
    """What followed the action, normalised if the config says so."""
    is_step: Tensor
    terminated: Tensor
    """Nothing follows this row. After a time limit something could, so that does not set it."""
    memory: dict[str, Tensor]
    """The fields that the policy asked to have remembered."""


@dataclass(frozen=True)
class Clock:
    """Where the run stands before an update. It continues over a resume."""

    progress: float
    """From 0 to 1 over the run's budget."""
    gradient_steps: int


@dataclass(frozen=True)
class Update:
    gradient_steps: int
    metrics: dict[str, Tensor]
    """Scalars. They stay on the device until they are logged."""


class Policy(nn.Module, ABC):
    """What actors run. Its state dict is what is published, so it holds all that acting needs."""

    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__()
        self.features = Features(spaces, config.normalize.observations)

    @abstractmethod
    def explore(self, features: Tensor) -> dict[str, Tensor]:
        """For [B, size] features, an `action` and a value for each of the algorithm's `memory`."""

    @abstractmethod
    def exploit(self, features: Tensor) -> Tensor:
        """The best actions that it knows."""

    def encode(self, batch: Batch) -> Tensor:
        """The batch's features, [rows, windows, size]."""
        flat = {name: leaf.flatten(0, 1) for name, leaf in batch.observations.items()}
        return self.features.forward(flat).view(*batch.reward.shape, -1)


class Trainer(nn.Module, ABC):
    """What the learner runs. Its state dict is what is checkpointed."""

    @abstractmethod
    def update(self, batch: Batch, clock: Clock) -> Update:
        """Trains on one batch."""


@dataclass(frozen=True)
class Algorithm:
    settings: type[Settings]
    defaults: Callable[[Spaces], Mapping[str, Any]]
    """Values for the config keys that the user leaves out."""
    table: Callable[[Any], Queue | Buffer]
    """From its settings."""
    policy: Callable[[Any, Config, Spaces], Policy]
    """From its settings, the config and the spaces."""
    trainer: Callable[[Any, Config, Any], Trainer]
    """From its settings, the config and its policy, which is on the learner's device."""
    memory: tuple[Field, ...] = ()
    objection: Callable[[Spaces], str | None] = lambda spaces: None
    """Why it cannot work with these spaces, to follow its name in a sentence."""
