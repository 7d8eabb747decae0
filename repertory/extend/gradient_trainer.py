"""The base of trainers that follow gradients. What makes their updates fast lives here."""

import os
from abc import abstractmethod
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor, nn

from repertory.config.schema import Config
from repertory.extend.batch import Batch
from repertory.accelerate.compiler.recorder import SWITCH, CompilingRecorder
from repertory.accelerate.cuda_graphs import SWITCH as CUDA_SWITCH
from repertory.accelerate.cuda_graphs import CudaRecorder
from repertory.accelerate.updates import Graphs, Recorder, is_static
from repertory.extend.interface import Clock, Trainer, Update
from repertory.extend.settings import GradientSettings
from repertory.accelerate import products
from repertory.networks.ranks import learners


class GradientTrainer(Trainer):
    """`fit` sees no clock, so that one graph can replay it. It has `scheduled` and `is_due`."""

    def __init__(self, settings: GradientSettings, config: Config, period: int = 1) -> None:
        """`period` is the number of gradient steps from one that `is_due` to the next."""
        super().__init__()
        self.settings = settings
        self._period, self._first_due = period, 0
        self._rate_scale = nn.Buffer(torch.ones(()), persistent=False)
        is_offered = config.precision == "auto" and products.has_bfloat16(self._rate_scale.device)
        self._uses_bfloat16 = is_offered or config.precision == "bfloat16"
        self._graphs: Callable[[Any, Hashable], Update] | None = None
        if recorder := self._recorder(config):
            self._graphs = Graphs(self.fit, recorder)

    @abstractmethod
    def fit(self, batch: Any) -> Update:
        """Trains on one batch."""

    def scheduled(self, learning_rate: float) -> Tensor:
        """What `algo.schedule` makes of it for this update."""
        return learning_rate * self._rate_scale

    def is_due(self, step: int) -> bool:
        """Whether this update's gradient step of that number, from 0, completes a period."""
        return step % self._period == self._first_due

    def update(self, batch: Batch, clock: Clock) -> Update:
        settings = self.settings
        decayed = settings.decay**clock.gradient_steps
        scales = {"constant": 1.0, "linear": 1 - clock.progress, "multiplicative": decayed}
        self._rate_scale.fill_(scales[settings.schedule])
        self._first_due = -(clock.gradient_steps + 1) % self._period
        with products.accelerated(self._uses_bfloat16):
            # NCCL's all-reduce can be part of a CUDA graph. Gloo's cannot be traced.
            if self._graphs and (learners() == 1 or self._rate_scale.is_cuda):
                # Updates in which the same steps are due share a graph.
                steps = getattr(settings, "updates_per_fetch", 1)
                return self._graphs(batch, min(self._first_due, steps))
            return self.fit(batch)

    def _recorder(self, config: Config) -> Recorder | None:
        device, is_forced = self._rate_scale.device, config.compile is True
        if not is_static(self.settings, config):
            return None
        if device.type == "cuda" and os.environ.get(CUDA_SWITCH) != "0":
            return CudaRecorder(device)
        is_automatic = config.compile and not config.lockstep and os.environ.get(SWITCH) != "0"
        return (
            CompilingRecorder(is_forced)
            if device.type == "cpu" and (is_forced or is_automatic)
            else None
        )
