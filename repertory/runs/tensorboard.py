"""Writes metrics for TensorBoard, which is an extra."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from repertory.system.text import one_line

_FLUSH_SECONDS = 5


class Board:
    def __init__(self, folder: Path) -> None:
        from torch.utils import tensorboard

        make: Any = tensorboard.SummaryWriter
        self._writer = make(str(folder), flush_secs=_FLUSH_SECONDS)

    def add(self, group: str, step: int, values: Mapping[str, Any]) -> None:
        """Writes the numbers. A name with a slash, or a nested mapping, has a group of its own."""
        for name, value in values.items():
            if isinstance(value, Mapping):
                # The names within are the user's, so a slash must not take them out of the group.
                inner = {f"{group}_{name}/{key}": item for key, item in value.items()}
                self.add(group, step, inner)
            elif isinstance(value, int | float):
                tag = one_line(name if "/" in name else f"{group}/{name}")
                self._writer.add_scalar(tag, value, step)

    def close(self) -> None:
        self._writer.close()
