"""What batches have in common whose copies are objects of their own."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from repertory.envs.attributes import assign
from repertory.envs.outputs.values import non_finite
from repertory.envs.step.faults import Faults
from repertory.experience.rows import Array
from repertory.system.seeds import replacement_seed
from repertory.system.watchdog import Heartbeat


class SeparateCopies(ABC):
    """Copies that are stepped in turn. One that fails is rebuilt, and the others go on."""

    fixed_size: int | None = None
    has_news = True
    _floats: dict[str, Array]
    """What is screened for NaN after every step, by the name to report it under."""

    def __init__(self, first: Any, faults: Faults, heartbeat: Heartbeat, count: int) -> None:
        self.faults = faults
        self.reward = np.zeros(count, np.float32)
        self.flags = np.zeros(count, np.uint8)
        self._heartbeat = heartbeat
        self._envs = [first]
        for index in range(1, count):
            heartbeat.beats += 1
            self._envs.append(faults.make(index, 1))
        self._ages = [0] * count
        self._rng = np.random.default_rng()
        self._attributes, self._assigned = "", [""] * count

    def __len__(self) -> int:
        return len(self._envs)

    @property
    def first_env(self) -> Any:
        return self._envs[0]

    def assign(self, attributes: str) -> None:
        self._attributes = attributes

    def reset(self, seeds: Sequence[int] | None) -> None:
        self._rng = np.random.default_rng(seeds)
        for copy, seed in enumerate(seeds or [None] * len(self)):
            try:
                self._start(copy, seed)
            except Exception as error:
                self._rebuild(copy, error)
        self._screen()

    def receive(self) -> bool:
        return True

    def close(self) -> None:
        for env in self._envs:
            with contextlib.suppress(Exception):
                env.close()
        self.faults.release()

    @abstractmethod
    def _start(self, copy: int, seed: int | None) -> None: ...

    def _assign_if_due(self, copy: int, env: Any) -> None:
        if self._assigned[copy] != self._attributes:
            assign(env, self._attributes)
            self._assigned[copy] = self._attributes

    def _screen(self) -> None:
        while bad := non_finite(self._floats):
            for copy, error in bad.items():
                self._rebuild(copy, error)

    def _rebuild(self, copy: int, error: Exception) -> None:
        def remake() -> None:
            with contextlib.suppress(Exception):
                self._envs[copy].close()
            self._envs[copy], self._assigned[copy] = self.faults.make(copy, 1), ""

        def start() -> None:
            self._start(copy, replacement_seed(self._rng))

        self.faults.recover(copy, self._ages[copy], error, remake, start)
