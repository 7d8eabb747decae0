"""The base of the trainers whose updates can be replayed from a graph."""

import os
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import nn

from repertory.config.schema import Config
from repertory.extend.batch import Batch
from repertory.extend.cuda_graphs import SWITCH, CudaRecorder, Graphs
from repertory.extend.interface import Clock, GradientSettings, Trainer, Update
from repertory.networks.products import first_order
from repertory.networks.ranks import learners

Due: TypeAlias = tuple[int, ...]
"""The gradient steps of an update, counted from 0, at which something periodic is done."""


class StaticTrainer(Trainer):
    """`fit` sees no clock and reads no tensor's value, so that only `due` changes what it runs."""

    def __init__(self, settings: GradientSettings, config: Config, own_code: bool = False) -> None:
        """A user's module may branch or count in Python, which a graph would silently freeze."""
        super().__init__()
        self._schedule = settings.learning_rate_scale
        self.learning_rate_scale = nn.Buffer(torch.ones(()), persistent=False)
        self.graphs: Callable[[Any, Due], Update] | None = None
        is_wanted = not (own_code or config.network.module or os.environ.get(SWITCH) == "0")
        if self.learning_rate_scale.is_cuda and is_wanted:
            self.graphs = Graphs(self.fit, CudaRecorder(self.learning_rate_scale.device))

    def update(self, batch: Batch, clock: Clock) -> Update:
        self.learning_rate_scale.fill_(self._schedule(clock))
        fit = self.graphs if self.graphs and learners() == 1 else self.fit
        with first_order():
            return fit(batch, self.due(clock))

    def due(self, clock: Clock) -> Due:
        return ()

    @abstractmethod
    def fit(self, batch: Any, due: Due) -> Update:
        """Trains on one batch, with its learning rates multiplied by `learning_rate_scale`."""


def every(period: int, clock: Clock, steps: int) -> Due:
    """Which of the next gradient steps complete a period."""
    return tuple(range(-(clock.gradient_steps + 1) % period, steps, period))
