"""Writes down the operations that some torch code runs, with its backward passes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

_READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Slot(NamedTuple):
    """A tensor of a trace. Two that are the same view of the same memory are one."""

    storage: int
    offset: int
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]


@dataclass(frozen=True)
class Operation:
    function: Any
    args: Sequence[Any]
    kwargs: dict[str, Any]
    """In both, and in the `result`, a number in a Ref stands for each tensor."""
    result: Any
    writes: list[int]
    """The tensors that it changes in place."""

    @property
    def reads(self) -> list[int]:
        return list(numbers_in([self.args, list(self.kwargs.values())]))

    @property
    def is_random(self) -> bool:
        return torch.Tag.nondeterministic_seeded in self.function.tags


@dataclass(frozen=True, slots=True)
class Ref:
    number: int


class Trace(TorchDispatchMode):  # type: ignore[no-untyped-call]
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.operations: list[Operation] = []
        self.slots: list[Slot] = []
        self.given: dict[int, Tensor] = {}
        """The tensors whose memory was there before, such as weights, with all views of them."""
        self.obstacle: str | None = None
        """Why running the same operations again would not do."""
        self._numbers: dict[Slot, int] = {}
        self._made: dict[int, bool] = {}
        """By storage, whether an operation of the trace has made it."""
        self._storages: WeakKeyDictionary[torch.UntypedStorage, int] = WeakKeyDictionary()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Keeps torch from importing its compiler, which would take a second and 70 MB."""
        return False

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is torch.ops.aten.lift_fresh.default:  # Each run needs a tensor of its own.
            function = torch.ops.aten.clone.default
        result = function(*args, **kwargs)
        if _reads_values(function, args):
            self.obstacle = f"{function} reads a tensor's values"
        if function._schema.name in ("aten::randn_like", "aten::rand_like"):
            args = [torch.empty_like(args[0]), *args[1:]]  # They then wait for no other operation.
        refs, named = self.refs(args), {name: self.refs(value) for name, value in kwargs.items()}
        written = [
            refs[place] if place < len(refs) else named.get(argument.name)
            for place, argument in enumerate(function._schema.arguments)
            if argument.alias_info and argument.alias_info.is_write
        ]
        known = len(self.slots)
        made = substituted(result, Tensor, lambda tensor: self._ref(tensor, is_result=True))
        if torch.Tag.inplace_view in function.tags and function._schema.name != "aten::detach_":
            self.obstacle = f"{function} changes a tensor's shape in place"
        elif written or any(n >= known and n not in self.given for n in numbers_in(made)):
            self.operations.append(Operation(function, refs, named, made, [*numbers_in(written)]))
        return result

    def refs(self, value: Any) -> Any:
        return substituted(value, Tensor, self._ref)

    def _ref(self, tensor: Tensor, is_result: bool = False) -> Ref:
        storage = self._storages.setdefault(tensor.untyped_storage(), len(self._made))
        shape = tuple(tensor.shape)
        slot = Slot(storage, int(tensor.storage_offset()), tensor.dtype, shape, tensor.stride())
        if (number := self._numbers.get(slot)) is None:
            number = self._numbers[slot] = len(self.slots)
            self.slots.append(slot)
            if self._made.setdefault(slot.storage, is_result):
                if not is_result:
                    self.obstacle = "a view was made that torch did not report"
            else:
                self.given[number] = tensor.detach()
        return Ref(number)


def substituted(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """With each value of that kind changed, also in lists and tuples."""
    if isinstance(value, list | tuple):
        return [substituted(item, kind, change) for item in value]
    return change(value) if isinstance(value, kind) else value


def numbers_in(value: Any) -> Iterator[int]:
    if type(value) is Ref:
        yield value.number
    elif isinstance(value, list):
        for item in value:
            yield from numbers_in(item)


def _reads_values(function: Any, args: Sequence[Any]) -> bool:
    if function is torch.ops.aten.index.Tensor:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    return not _READS_VALUES.isdisjoint(function.tags)
