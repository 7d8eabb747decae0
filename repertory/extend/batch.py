"""Experience as an algorithm gets it. Every tensor is time-major: [rows, windows, ...]."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from torch import Tensor

REPEATS = "repeats"
"""Among an agent's observations in a buffer: it waits for its turn, so this row comes again."""

IS_CORRECTED = "is_corrected"
"""Among a batch's `fields`, if it has any such row: the action was not the policy's."""


@dataclass(frozen=True)
class Inputs:
    """All that a policy needs in order to go through some rows again."""

    observations: dict[str, Tensor]
    """Raw, with whole stacks of frames."""
    is_first: Tensor
    """An episode starts with this row."""
    mask: Tensor | None
    """The legal actions, if the environment names them."""
    state: Tensor | None
    """The recurrent state before the first row: [1, windows, size]."""

    @property
    def flat_mask(self) -> Tensor | None:
        """[rows * windows, choices], to go with what `Policy.encode` gives."""
        return None if self.mask is None else self.mask.flatten(0, 1)

    def map(self, change: Callable[[Tensor], Tensor]) -> "Inputs":
        """Changes every tensor alike, so as to choose windows."""
        return Inputs(
            {name: change(leaf) for name, leaf in self.observations.items()},
            change(self.is_first),
            None if self.mask is None else change(self.mask),
            None if self.state is None else change(self.state),
        )

    def rows(self, start: int, stop: int | None, state: Tensor | None = None) -> "Inputs":
        """Rows that do not begin with the first need the `state` before them."""
        return Inputs(
            {name: leaf[start:stop] for name, leaf in self.observations.items()},
            self.is_first[start:stop],
            None if self.mask is None else self.mask[start:stop],
            self.state if state is None else state,
        )

    def split(self, count: int) -> list["Inputs"]:
        """Shares the windows out, as `Tensor.tensor_split` does."""

        def parts(tensor: Tensor | None) -> tuple[Tensor | None, ...]:
            return (None,) * count if tensor is None else tensor.tensor_split(count, dim=1)

        leaves = {name: leaf.tensor_split(count, dim=1) for name, leaf in self.observations.items()}
        observations = ({name: leaves[name][i] for name in leaves} for i in range(count))
        is_first = self.is_first.tensor_split(count, dim=1)
        return list(map(Inputs, observations, is_first, parts(self.mask), parts(self.state)))


@dataclass(frozen=True)
class Batch:
    """Windows of rows on the learner's device.

    Rows that are not steps have no meaningful action, reward or memory.
    """

    inputs: Inputs
    """The observations, and what else a policy needs to go through the rows again."""
    action: Tensor
    """As the policy's `explore` returned it."""
    reward: Tensor
    """What followed the action, normalised if the config says so."""
    is_step: Tensor
    """False for an episode's last observation, and for padding."""
    terminated: Tensor
    """Returns end here: nothing follows, or a life was lost. A time limit does not set it."""
    memory: dict[str, Tensor]
    """The fields that the policy asked to have remembered."""
    weight: Tensor
    """Makes up for prioritised sampling and for copies' speeds: [1, windows], with a mean of 1."""
    fields: dict[str, Tensor] = field(default_factory=dict)
    """The columns that transforms have added. Only their `on_batch` sees them."""

    @property
    def policies(self) -> list["Batch"]:
        """Each policy's batch, as in a TeamBatch. Here that is this one."""
        return [self]

    def with_policies(self, policies: list["Batch"]) -> "Batch":
        """The batch that has these in place of its `policies`."""
        return policies[0]


@dataclass(frozen=True)
class TeamBatch:
    """The windows of a game. Policies come in the order of their first agents."""

    policies: list[Batch]
    """For each policy that learns. Each window is there once for each of its agents, in turn."""
    is_step: Tensor
    """Of the game as a whole."""
    terminated: Tensor
    """Of the game as a whole."""
    weight: Tensor
    """As in a Batch, for each window of the game."""
    is_live: Tensor
    """[rows, windows, agents of these policies]: it has joined, and has not terminated."""
    acts: Tensor
    """[rows, windows, agents]: it chose an action on this row, and is not just waiting."""

    def with_policies(self, policies: list[Batch]) -> "TeamBatch":
        """The batch that has these in place of its `policies`."""
        return replace(self, policies=policies)
