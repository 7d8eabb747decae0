"""Experience as an algorithm gets it. Every tensor is time-major: [rows, windows, ...]."""

from collections.abc import Callable
from dataclasses import dataclass, is_dataclass, replace
from typing import Any, TypeVar

from torch import Tensor

T = TypeVar("T")

REPEATS = "repeats"
"""Among an agent's observations in a buffer: it waits for its turn, so this row comes again."""


@dataclass(frozen=True)
class Inputs:
    """All that a policy needs in order to go through some rows again."""

    observations: dict[str, Tensor]
    """Raw, with whole stacks of frames."""
    is_first: Tensor
    mask: Tensor | None
    """The legal choices, if the environment names them."""
    state: Tensor | None
    """The LSTM's, before the first row: [1, windows, size]."""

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
    action: Tensor
    reward: Tensor
    """What followed the action, normalised if the config says so."""
    is_step: Tensor
    terminated: Tensor
    """Returns end here: nothing follows, or a life was lost. A time limit does not set it."""
    memory: dict[str, Tensor]
    """The fields that the policy asked to have remembered."""
    weight: Tensor
    """Makes up for prioritised sampling and for copies' speeds: [1, windows], with a mean of 1."""
    is_revisit: Tensor | None = None
    """With `curiosity`: its episode has had this observation before."""


@dataclass(frozen=True)
class TeamBatch:
    """The windows of a game. Policies come in the order of their first agents."""

    policies: list[Batch]
    """For each policy that learns. Each window is there once for each of its agents, in turn."""
    is_step: Tensor
    terminated: Tensor
    weight: Tensor
    """These three are those of the game as a whole."""
    is_live: Tensor
    """[rows, windows, agents of these policies]: it has joined, and has not terminated."""
    acts: Tensor
    """Likewise: it chose its action on this row, and is not just waiting for the outcome."""


def mapped(value: T, change: Callable[[Tensor], Tensor]) -> T:
    """A copy with every tensor changed, through dataclasses, dicts and lists."""
    result: Any = value
    if isinstance(value, Tensor):
        result = change(value)
    elif isinstance(value, dict):
        result = {key: mapped(item, change) for key, item in value.items()}
    elif isinstance(value, list):
        result = [mapped(item, change) for item in value]
    elif is_dataclass(result):
        result = replace(result, **mapped(vars(result), change))  # type: ignore[type-var]
    return result  # type: ignore[no-any-return]


def tensors_in(value: object) -> list[Tensor]:
    found: list[Tensor] = []

    def note(tensor: Tensor) -> Tensor:
        found.append(tensor)
        return tensor

    mapped(value, note)
    return found
