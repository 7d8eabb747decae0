"""What batches have in common whose environments live in this process."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from repertory.envs.attributes import assign
from repertory.envs.outputs.guard import guard_for
from repertory.envs.outputs.infos import Infos
from repertory.envs.outputs.values import float_columns, non_finite
from repertory.envs.step.faults import Faults
from repertory.envs.step.stacks import stack_of
from repertory.errors import BadValue
from repertory.experience.rows import LIFE_LOST, TRUNCATED, Array
from repertory.spaces.agent import MASK, Spaces
from repertory.system.seeds import replacement_seed
from repertory.system.watchdog import Heartbeat


class InProcessCopies(ABC):
    """Copies whose rows are ready as soon as `reset` or `step` returns."""

    fixed_size: int | None = None
    has_news = True

    def __init__(self, faults: Faults, heartbeat: Heartbeat, count: int) -> None:
        self.faults = faults
        self.reward = np.zeros(count, np.float32)
        self.flags = np.zeros(count, np.uint8)
        self._config, self._heartbeat = faults.factory.config, heartbeat
        self._ages: Any = [0] * count
        self._lives = np.zeros(count, np.int64)
        self._rng = np.random.default_rng()
        self._attributes = ""

    def __len__(self) -> int:
        return len(self.flags)

    @property
    def first_env(self) -> Any:
        return self.faults.envs[0]

    def adopt(self, spaces: Spaces) -> None:
        if spaces.mask == MASK:
            self.infos.expect_masks()

    def assign(self, attributes: str) -> None:
        self._attributes = attributes

    @abstractmethod
    def reset(self, seeds: Sequence[int] | None) -> None: ...

    @abstractmethod
    def step(self, actions: Array, wanted: Array | None = None) -> None: ...

    def abandon(self, copy: int) -> None:
        self.flags[copy] |= TRUNCATED  # Its row has been read, so only `step` sees this.

    def receive(self) -> bool:
        return True

    def close(self) -> None:
        self.faults.close()

    @abstractmethod
    def _start(self, copy: int, seed: int | None) -> None: ...

    @abstractmethod
    def _remake(self, copy: int) -> None: ...

    def _prepare_rows(self, observation_space: Any, action_space: Any) -> None:
        """Makes the arrays and the checks for the rows of a single agent."""
        stack, max_items = stack_of(self.first_env), self._config.max_items
        self.spaces = Spaces.of(observation_space, action_space, stack, max_items)
        self.observations = self.spaces.empty_observations(len(self))
        self.infos = Infos(self.spaces, self.observations, len(self))
        self._guard = guard_for(self.spaces, self._config)
        self._floats = float_columns({**self.observations, "reward": self.reward})
        """What is screened for NaN after every step, by the name to report it under."""

    def _mark_lost_lives(self, info: Any, copies: int | slice = slice(None)) -> None:
        """Adds LIFE_LOST, which ends the return that is learned from, but not the episode."""
        if not isinstance(info, dict) or "lives" not in info:
            raise BadValue("env.episodic_life needs `lives` in the info of every step.")
        # A reset needs no care: no game starts with fewer lives than the last one ended with.
        self.flags[copies] |= np.uint8(LIFE_LOST) * (info["lives"] < self._lives[copies])
        self._lives[copies] = info["lives"]

    def _rebuild(self, copy: int, error: Exception) -> None:
        """Notes the fault, and tries new copies until one starts or there have been too many."""
        step = int(self._ages[copy])
        while True:
            self.faults.note(copy, step, error)
            self._remake(copy)
            try:
                return self._start(copy, replacement_seed(self._rng))
            except Exception as another:
                step, error = 0, another


class SeparateCopies(InProcessCopies):
    """Copies that are stepped in turn. One that fails is rebuilt, and the others go on."""

    def reset(self, seeds: Sequence[int] | None) -> None:
        self._rng = np.random.default_rng(seeds)
        for copy, seed in enumerate(seeds or [None] * len(self)):
            try:
                self._start(copy, seed)
            except Exception as error:
                self._rebuild(copy, error)
        self._screen()

    def _make_others(self) -> None:
        self._envs, self._assigned = [self.first_env], [""] * len(self)
        for copy in range(1, len(self)):
            self._heartbeat.beats += 1
            self._envs.append(self.faults.make(copy, 1))

    def _remake(self, copy: int) -> None:
        self._envs[copy], self._assigned[copy] = self.faults.make(copy, 1), ""

    def _assign_if_due(self, copy: int, env: Any) -> None:
        if self._assigned[copy] != self._attributes:
            assign(env, self._attributes)
            self._assigned[copy] = self._attributes

    def _screen(self) -> None:
        while bad := non_finite(self._floats):
            for copy, error in bad.items():
                self._rebuild(copy, error)
