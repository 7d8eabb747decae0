"""Checks a program against the eager update before it trains, on this compiler and processor."""

from collections.abc import Iterable

import torch
from torch import Tensor

from repertory.accelerate.compiler.cache import CannotCompile
from repertory.accelerate.compiler.program import Program
from repertory.system.machine import free_memory

# Hundreds of Adam's steps amplify rounding, so only a gross error can be told from it.
_LARGEST_SHARE = 0.7


class Rehearsal:
    """Runs the program, notes what it did, and undoes that. Eager code can then do the same."""

    def __init__(self, program: Program) -> None:
        self._state = program.state
        sizes = [tensor.nbytes for tensor in self._state]
        copies = 2 * sum(sizes) + 2 * max(sizes, default=0)  # Before, after, and to compare one.
        if program.new_bytes + copies > free_memory():
            raise CannotCompile("there is too little memory for the compiled code")
        self._before = [tensor.clone() for tensor in self._state]
        try:
            with torch.random.fork_rng([]):
                self._results = [tensor.clone() for tensor in program.run()]
            self._after = [tensor.clone() for tensor in self._state]
        finally:
            for tensor, before in zip(self._state, self._before, strict=True):
                tensor.copy_(before)

    def agrees(self, results: Iterable[Tensor]) -> bool:
        """Whether the largest tensors that have by now moved went about where the program's did.

        A small one may have no true gradient, and then moves by its rounding errors alone.
        Where nothing moves, as when a policy acts, the eager code's `results` are compared.
        """
        moved = [
            (len(now), _distance(after, now), distance)
            for before, after, now in zip(self._before, self._after, self._state, strict=True)
            if now.is_floating_point() and (distance := _distance(before, now))
        ]
        moved = moved or [
            (now.numel(), _distance(rehearsed.float(), now.float()), distance)
            for rehearsed, now in zip(self._results, results, strict=True)
            if (distance := float(now.float().nan_to_num().norm()))
        ]
        large = max((size for size, _, _ in moved), default=0) / 2
        return all(error <= _LARGEST_SHARE * way for size, error, way in moved if size > large)


def _distance(first: Tensor, second: Tensor) -> float:
    return float(first.nan_to_num().sub_(second.nan_to_num()).norm())
