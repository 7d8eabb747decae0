"""Writes down the operations that some torch code runs, with its backward passes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

_READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_LIFT = torch.ops.aten.lift_fresh.default


class Slot(NamedTuple):
    """A tensor of a trace. Two that are the same view of the same memory are one."""

    storage: int
    offset: int
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Operation(NamedTuple):
    function: Any
    args: Sequence[Any]
    kwargs: dict[str, Any]
    """In both, and in the `result`, a number in a Ref stands for each tensor."""
    result: Any
    writes: list[int]
    """The tensors that it changes in place."""
    is_view: bool
    """It only names memory that was there before."""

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
        self.sizes: dict[int, int] = {}
        """The bytes of each other storage."""
        self.obstacle: str | None = None
        """Why running the same operations again would not do."""
        self._refs: dict[Slot, Ref] = {}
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
        if function is _LIFT:  # Each run needs a tensor of its own.
            function = torch.ops.aten.clone.default
        result = function(*args, **kwargs)
        traits = _traits(function)
        if traits.reads_values and _reads_values(function, args):
            self.obstacle = f"{function} reads a tensor's values"
        if traits.reshapes:
            self.obstacle = f"{function} changes a tensor's shape in place"
        if traits.draws_alike:
            args = [torch.empty_like(args[0]), *args[1:]]  # They then wait for no other operation.
        refs, named = self.refs(args), {name: self.refs(value) for name, value in kwargs.items()}
        written = [refs[at] if at < len(refs) else named.get(name) for at, name in traits.writes]
        known, storages = len(self.slots), len(self._made)
        made = substituted(result, Tensor, self._result_ref)
        if written or any(n not in self.given for n in range(known, len(self.slots))):
            is_view = not written and len(self._made) == storages
            writes = [*numbers_in(written)]
            self.operations.append(Operation(function, refs, named, made, writes, is_view))
        return result

    def refs(self, value: Any) -> Any:
        return substituted(value, Tensor, self._ref)

    def _result_ref(self, tensor: Tensor) -> Ref:
        return self._ref(tensor, is_result=True)

    def _ref(self, tensor: Tensor, is_result: bool = False) -> Ref:
        if (
            tensor.layout != torch.strided
            or tensor.is_conj()
            or tensor.is_neg()
            or tensor._is_zerotensor()
        ):
            self.obstacle = "a tensor's values are not simply those in its memory"
            tensor = torch.empty(0)
        memory = tensor.untyped_storage()
        storage = self._storages.setdefault(memory, len(self._made))
        offset, shape = int(tensor.storage_offset()), tuple(tensor.shape)
        slot = Slot(storage, offset, tensor.dtype, shape, tensor.stride())
        if (ref := self._refs.get(slot)) is None:
            ref = self._refs[slot] = Ref(len(self.slots))
            self.slots.append(slot)
            if not self._made.setdefault(storage, is_result):
                self.given[ref.number] = tensor.detach()
            elif is_result:
                self.sizes[storage] = memory.nbytes()
            else:
                self.obstacle = "a view was made that torch did not report"
        return ref


class _Traits(NamedTuple):
    writes: list[tuple[int, str]]
    """The places and names of the arguments that it changes."""
    reads_values: bool
    reshapes: bool
    draws_alike: bool


@cache
def _traits(function: Any) -> _Traits:
    """Asking torch takes longer than most operations do."""
    name, arguments = function._schema.name, enumerate(function._schema.arguments)
    return _Traits(
        writes=[(at, a.name) for at, a in arguments if a.alias_info and a.alias_info.is_write],
        reads_values=not _READS_VALUES.isdisjoint(function.tags),
        reshapes=torch.Tag.inplace_view in function.tags and name != "aten::detach_",
        draws_alike=name in ("aten::randn_like", "aten::rand_like"),
    )


def substituted(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """With each value of that kind changed, also in lists and tuples."""
    if isinstance(value, (list, tuple)):
        return [substituted(item, kind, change) for item in value]
    return change(value) if isinstance(value, kind) else value


def numbers_in(value: Any) -> Iterator[int]:
    if type(value) is Ref:
        yield value.number
    elif isinstance(value, list):
        for item in value:
            yield from numbers_in(item)


def _reads_values(function: Any, args: Sequence[Any]) -> bool:
    if function is torch.ops.aten.index.Tensor:  # Only with a mask.
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    return True
