"""A batch made of ordinary environments, which are stepped one after another."""

from typing import Any

import numpy as np

from repertory.envs.outputs.values import NUMBERS, check_observation, scalar_reward
from repertory.envs.step.faults import Faults
from repertory.envs.step.in_process import SeparateCopies
from repertory.experience.rows import FINAL, FIRST, TERMINATED, TRUNCATED, Array
from repertory.system.watchdog import Heartbeat


class SingleCopies(SeparateCopies):
    def __init__(self, first: Any, faults: Faults, heartbeat: Heartbeat, count: int) -> None:
        super().__init__(faults, heartbeat, count)
        self._prepare_rows(first.observation_space, first.action_space)
        self._make_others()
        self._targets = [
            (leaf, self.observations[leaf.name], leaf.field.shape) for leaf in self.spaces.leaves
        ]

    def step(self, actions: Array, wanted: Array | None = None) -> None:
        # The hottest loop of an actor: everything that it touches is a local.
        envs, ages, targets, heartbeat = self._envs, self._ages, self._targets, self._heartbeat
        rewards, flags, infos, has_lives = (
            self.reward,
            self.flags,
            self.infos,
            self._config.episodic_life,
        )
        before, actions, guard = flags.tolist(), self.spaces.one_by_one(actions), self._guard
        flags.fill(0)
        for copy in range(len(envs)) if wanted is None else np.flatnonzero(wanted).tolist():
            heartbeat.beats += 1
            try:
                if before[copy] & FINAL:
                    self.faults.streaks.pop(copy, None)
                    self._start(copy, None)
                    continue
                ages[copy] += 1
                observation, reward, terminated, truncated, info = envs[copy].step(actions[copy])
                if ages[copy] == 1:
                    check_observation(self.spaces.leaves, observation, ())
                for leaf, array, shape in targets:
                    value = leaf.pick(observation)
                    if value.shape != shape:  # It might be broadcast.
                        check_observation((leaf,), observation, ())
                    array[copy] = value
                if guard:
                    guard.see(observation)
                rewards[copy] = reward if isinstance(reward, NUMBERS) else scalar_reward(reward)
                if info or infos.has_masks:
                    infos.take_mask(copy, info)
                    info = infos.actions_taken.take(copy, info)
                    infos.count(info, terminated or truncated, copy)
                if terminated or truncated:
                    flags[copy] = TERMINATED if terminated else TRUNCATED
                    infos.episodes.end(copy)
                if has_lives:
                    self._mark_lost_lives(info, copy)
            except Exception as error:
                self._rebuild(copy, error)
        self._screen()

    def _start(self, copy: int, seed: int | None) -> None:
        self._heartbeat.beats += 1
        self._ages[copy] = 0
        self.infos.episodes.give_up(copy)
        self._assign_if_due(copy, self._envs[copy])
        observation, info = self._envs[copy].reset(seed=seed)
        self.infos.take_mask(copy, info)
        check_observation(self.spaces.leaves, observation, ())
        for leaf, array, _ in self._targets:
            array[copy] = leaf.pick(observation)
        if self._guard:
            self._guard.see(observation)
        self.reward[copy] = 0
        self.flags[copy] = FIRST
