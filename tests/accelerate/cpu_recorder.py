"""What a CUDA graph does, on the CPU: the same operations again, on the same memory."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten


def needs_the_host(operation, arguments):
    """It reads a value, has a shape that depends on one, or makes a tensor of Python's data."""
    if operation is aten.index.Tensor:
        return any(index is not None and index.dtype == torch.bool for index in arguments[1])
    tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    return bool(tags & set(operation.tags)) or operation is aten.lift_fresh.default


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self._steps = []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        assert not needs_the_host(operation, arguments), f"{operation} needs the host"
        result = operation(*arguments, **keywords or {})
        if not operation.is_view and torch.Tag.inplace_view not in operation.tags:
            self._steps.append((operation, arguments, keywords or {}, result))
        return result

    @torch.no_grad()
    def play(self):
        for operation, arguments, keywords, result in self._steps:
            again = operation(*arguments, **keywords)
            for fixed, fresh in zip(tree_leaves(result), tree_leaves(again), strict=True):
                if fixed is not fresh:
                    fixed.copy_(fresh)


class TapeRecorder:
    def __init__(self):
        self.recordings = self.replays = 0

    def warm_up(self, work):
        return work()

    def record(self, work):
        self.recordings += 1
        with Tape() as tape:
            update = work()
        is_done = True  # Unlike on CUDA, recording does the work.

        def replay():
            nonlocal is_done
            if not is_done:
                self.replays += 1
                tape.play()
            is_done = False
            return update

        return replay
