"""What the training loop asks of a mode."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from repertory.extend.interface import Clock
from repertory.runs.folder import RunFolder
from repertory.v1.experience_pb2 import Report
from repertory.v1.run_pb2 import Attributes, Progress
from repertory_learner.modes.shards import Opened, Shards
from repertory_learner.training import Training


@dataclass
class News:
    reports: list[Report] = field(default_factory=list)
    has_batch: bool = False
    is_broken: bool = False
    """A new epoch is needed."""
    owed_fetches: int = 0
    """The batches after this one that the steps reported so far have earned."""


class Source(ABC):
    """Finds batches and trains on them. Every mode has shards, if only to pass jobs on."""

    def __init__(self, training: Training, shards: Shards) -> None:
        self.shards = shards
        self._training = training

    @abstractmethod
    def poll(self, is_wanted: bool) -> News:
        """Waits a moment for news. Unless a batch `is_wanted`, it only sees to the connection."""

    @abstractmethod
    def learn(self, clock: Clock) -> None:
        """Trains on the batch that `poll` has announced, or if the clock says so a spare one."""

    def has_only_spare(self) -> bool:
        """Whether a spare batch is ready, and `poll` would have nothing to tell."""
        return False

    def open(self, epoch: int, next_reports: Sequence[int], is_first: bool) -> Opened | None:
        """None if it is worth trying again."""
        return self.shards.open(epoch, next_reports, is_first)

    def close(self, grace: float = 0.0) -> None:
        self.shards.close(grace)

    def assign(self, attributes: Attributes) -> None:
        self.shards.assign(attributes)

    def report(self, progress: Progress) -> None:
        self.shards.report(progress)

    def take_up(self, folder: RunFolder) -> None:  # noqa: B027
        """Reads what `drain` kept at the last stop."""

    def halt(self) -> None:  # noqa: B027
        """Ends collecting. The batches that are owed still come."""

    def drain(self, folder: RunFolder, is_stop: bool) -> list[Report]:
        """Ends collecting, and keeps the steps that actors have taken. Returns those to count."""
        return []
