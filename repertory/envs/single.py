"""A batch made of ordinary environments, which are stepped one after another."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from repertory.envs.faults import Faults
from repertory.envs.infos import Infos
from repertory.envs.stacks import stack_of
from repertory.envs.values import NUMBERS, check_observation, non_finite, scalar_reward
from repertory.rows import FINAL, FIRST, TERMINATED, TRUNCATED, Array
from repertory.seeds import replacement_seed
from repertory.spaces import Spaces
from repertory.watchdog import Pulse


class SingleCopies:
    """Unlike `SyncVectorEnv`, it rebuilds a copy that fails and leaves the others running."""

    fixed_size: int | None = None

    def __init__(self, first: Any, faults: Faults, pulse: Pulse, count: int) -> None:
        self.spaces = Spaces.of(first.observation_space, first.action_space, stack_of(first))
        self.faults = faults
        self.observations = self.spaces.empty_observations(count)
        self.infos = Infos(self.spaces, self.observations, count)
        self.reward = np.zeros(count, np.float32)
        self.flags = np.zeros(count, np.uint8)
        self._pulse = pulse
        self._envs = [first]
        for index in range(1, count):
            pulse.beats += 1
            self._envs.append(faults.make(index, 1))
        self._ages = [0] * count
        self._rng = np.random.default_rng()
        self._targets = [(leaf, self.observations[leaf.name]) for leaf in self.spaces.leaves]
        columns = {**self.observations, "reward": self.reward}
        self._floats = {name: array for name, array in columns.items() if array.dtype.kind == "f"}

    def __len__(self) -> int:
        return len(self._envs)

    def reset(self, seeds: Sequence[int]) -> None:
        self._rng = np.random.default_rng(seeds)
        for copy, seed in enumerate(seeds):
            try:
                self._start(copy, seed)
            except Exception as error:
                self._rebuild(copy, error)
        self._screen()

    def step(self, actions: Array, wanted: Array | None = None) -> None:
        # The hottest loop of an actor: everything that it touches is a local.
        envs, ages, targets, pulse = self._envs, self._ages, self._targets, self._pulse
        rewards, flags, infos = self.reward, self.flags, self.infos
        before = flags.tolist()
        flags.fill(0)
        for copy in range(len(envs)) if wanted is None else np.flatnonzero(wanted).tolist():
            pulse.beats += 1
            try:
                if before[copy] & FINAL:
                    self.faults.streaks.pop(copy, None)
                    self._start(copy, None)
                    continue
                ages[copy] += 1
                observation, reward, terminated, truncated, info = envs[copy].step(actions[copy])
                for leaf, array in targets:
                    array[copy] = leaf.pick(observation) if leaf.path else observation
                rewards[copy] = reward if isinstance(reward, NUMBERS) else scalar_reward(reward)
                if terminated or truncated:
                    flags[copy] = TERMINATED if terminated else TRUNCATED
                if info or infos.has_masks:
                    infos.take_mask(copy, info)
                    infos.count(info, terminated or truncated)
                if ages[copy] == 1:
                    check_observation(self.spaces.leaves, observation, ())
            except Exception as error:
                self._rebuild(copy, error)
        self._screen()

    def close(self) -> None:
        for env in self._envs:
            with contextlib.suppress(Exception):
                env.close()

    def _start(self, copy: int, seed: int | None) -> None:
        self._pulse.beats += 1
        self._ages[copy] = 0
        observation, info = self._envs[copy].reset(seed=seed)
        self.infos.take_mask(copy, info)
        check_observation(self.spaces.leaves, observation, ())
        for leaf, array in self._targets:
            array[copy] = leaf.pick(observation)
        self.reward[copy] = 0
        self.flags[copy] = FIRST

    def _screen(self) -> None:
        while bad := non_finite(self._floats):
            for copy, error in bad.items():
                self._rebuild(copy, error)

    def _rebuild(self, copy: int, error: Exception) -> None:
        def remake() -> None:
            with contextlib.suppress(Exception):
                self._envs[copy].close()
            self._envs[copy] = self.faults.make(copy, 1)

        def start() -> None:
            self._start(copy, replacement_seed(self._rng))

        self.faults.recover(copy, self._ages[copy], error, remake, start)
