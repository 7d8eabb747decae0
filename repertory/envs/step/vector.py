"""A batch that is one Gymnasium vector environment, in any of its three autoreset modes."""

import dataclasses
import zlib
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TransformObservation

from repertory.envs.attributes import assign_to_vector
from repertory.envs.make.envpool import EnvPool
from repertory.envs.make.factory import EnvFactory
from repertory.envs.make.tensors import OnHost, device_of
from repertory.envs.outputs.infos import batched
from repertory.envs.outputs.masks import masks_method
from repertory.envs.outputs.values import check_observation, non_finite
from repertory.envs.step.autoreset import (
    FINAL_OBS,
    Outcome,
    declared_mode,
    tried_mode,
    with_final_obs,
)
from repertory.envs.step.faults import Faults
from repertory.envs.step.in_process import InProcessCopies
from repertory.errors import InputError
from repertory.experience.rows import FINAL, FIRST, IDLE, TERMINATED, TRUNCATED, Array
from repertory.spaces.agent import MASK, Observations
from repertory.system.tensors import as_array
from repertory.system.watchdog import Heartbeat

_FOUND_MODES = WeakKeyDictionary[EnvFactory, AutoresetMode | None]()
"""The modes of environments that declare none, so that each is tried once in a process."""


class VectorCopies(InProcessCopies):
    """The copies of one vector environment. They fail together, so a fault rebuilds them all."""

    def __init__(self, env: Any, faults: Faults, heartbeat: Heartbeat) -> None:
        super().__init__(faults, heartbeat, env.num_envs)
        self._prepare_rows(env.single_observation_space, env.single_action_space)
        self.fixed_size = None if faults.factory.takes_size else env.num_envs
        self._is_trying = False
        self._use(env)
        self._everyone = np.ones(env.num_envs, np.bool_)
        self._starts: Observations = {}
        self._ages = np.zeros(env.num_envs, np.int64)
        if not declared_mode(env) and faults.factory not in _FOUND_MODES:
            _FOUND_MODES[faults.factory] = self._tried_mode()
            self.infos.drain()
            self.infos.drain_episodes()
            self._choose_mode(env)

    def assign(self, attributes: str) -> None:
        self._attributes = attributes
        assign_to_vector(self._env, attributes)

    def reset(self, seeds: Sequence[int] | None) -> None:
        self._rng = np.random.default_rng(seeds)
        try:
            self._start(0, seeds[0] if seeds else None, seeds)
        except Exception as error:
            self._rebuild(0, error)
        self._screen()

    def send(self, actions: Array) -> None:
        """Lets a pool's own thread begin the next `step`, so that several pools work at once."""
        if self._can_send:
            with suppress(Exception):  # The step then meets the same error, and reports it.
                self._env.send(actions)
                self._is_sent = True

    def step(self, actions: Array, wanted: Array | None = None) -> None:
        self._heartbeat.beats += 1
        ended = np.flatnonzero(self.flags & FINAL)
        try:
            if len(ended) and self._mode is not AutoresetMode.NEXT_STEP:
                self._begin_episodes(ended)
            else:
                self._advance(actions)
        except Exception as error:
            self._rebuild(0, error)
        else:
            if len(ended):
                self.flags[ended], self.reward[ended], self._ages[ended] = FIRST, 0, 0
                self.faults.streaks.clear()
        self._screen()

    def abandon(self, copy: int) -> None:
        if isinstance(self._env, EnvPool):
            super().abandon(copy)
            self._env.abandon(copy)
            self.infos.episodes.give_up(copy)

    def _remake(self, copy: int) -> None:
        self._use(self.faults.make(0, len(self)))

    def _use(self, env: Any) -> None:
        self._env, self._masks = env, masks_method(env) if self.spaces.mask_size else None
        if self._attributes:
            assign_to_vector(env, self._attributes)
        self._choose_mode(env)
        has_thread = isinstance(env, EnvPool) or type(env).__module__.startswith("ale_py")
        is_plain = self._mode is AutoresetMode.NEXT_STEP and not self.spaces.structure
        self._can_send, self._is_sent = has_thread and is_plain, False
        if self._mode is AutoresetMode.SAME_STEP and isinstance(env.unwrapped, SyncVectorEnv):
            # It does not copy a final observation before the reset, which may reuse the array.
            inner = env.unwrapped.envs
            inner[:] = [TransformObservation(copy, deepcopy, None) for copy in inner]

    def _choose_mode(self, env: Any) -> None:
        mode = declared_mode(env) or _FOUND_MODES.get(self.faults.factory)
        self._mode, self._is_sure = mode or AutoresetMode.NEXT_STEP, mode is not None

    def _tried_mode(self) -> AutoresetMode | None:
        def step(seed: int) -> Outcome:
            self._heartbeat.beats += 1
            spaces = self.spaces
            if self.infos.has_masks:
                spaces = dataclasses.replace(spaces, mask=MASK)
            actions = spaces.random_actions(self.observations, np.random.default_rng(seed))
            self._advance(spaces.for_env(actions))
            seen = np.hstack([x.reshape(len(self), -1) for x in self.observations.values()])
            checksums = np.array([zlib.crc32(row.tobytes()) for row in seen])
            has_final_obs = self._mode is AutoresetMode.SAME_STEP
            return Outcome(checksums, self.reward.copy(), self.flags != 0, has_final_obs)

        self._is_trying = True
        try:
            return tried_mode(lambda: self._start(copy=0, seed=0), step)
        except InputError:
            raise
        except Exception:  # If it fails again, that is reported as any fault is.
            return None
        finally:
            self._is_trying = False

    def _watch_mode(self, info: dict[str, Any], ends: Array) -> None:
        """Until the mode is known, any step may show that copies are reset in their last step."""
        was_no_reset = (self.flags & FINAL != 0) & (ends | (self.reward != 0))
        if (FINAL_OBS in info and ends.any()) or (was_no_reset.any() and not self._is_trying):
            self._mode, self._is_sure = AutoresetMode.SAME_STEP, True
            _FOUND_MODES[self.faults.factory] = self._mode

    def _advance(self, actions: Array) -> None:
        self._ages += 1
        if structure := self.spaces.structure:
            actions = structure.together(actions)
        was_sent, self._is_sent = self._is_sent, False
        outcome = self._env.recv() if was_sent else self._env.step(actions)
        observations, reward, terminated, truncated, info = outcome
        info = with_final_obs(self._columns(info))
        self.reward[:] = _each(reward)
        terminated, truncated = _each(terminated).astype(bool), _each(truncated).astype(bool)
        if not self._is_sure:
            self._watch_mode(info, terminated | truncated)
        if self._ages[0] == 1:
            check_observation(self.spaces.leaves, observations, (len(self),))
        if self._mode is AutoresetMode.SAME_STEP and FINAL_OBS not in info:
            info = self._stand_in(terminated | truncated) | info
        self._write(observations)
        self.infos.take_masks(info, self._everyone)
        stepped = self.flags & FINAL == 0 if info else self._everyone
        self.flags.fill(0)
        self.flags[truncated] = TRUNCATED
        self.flags[terminated] = TERMINATED
        if self._mode is AutoresetMode.SAME_STEP and self.flags.any():
            self._write_final_rows(info)
            stepped = self.flags == 0
        if info:
            info = self.infos.actions_taken.take_batch(info, stepped)
            self.infos.count_batch(info, stepped, self.flags != 0)
        if not self.infos.episodes.is_empty:
            for copy in np.flatnonzero(self.flags).tolist():
                self.infos.episodes.end(copy)
        if self._config.episodic_life:
            self._mark_lost_lives(info)

    def _write_final_rows(self, info: dict[str, Any]) -> None:
        """Puts the last observations in place of the new episodes' first, which are held back."""
        self._starts = deepcopy(self.observations)
        ended, final = self.flags != 0, info[FINAL_OBS]
        is_batched = isinstance(final, dict | tuple)
        for copy in np.flatnonzero(ended):
            if self._guard and not is_batched:
                self._guard.see(final[copy])
            for leaf in self.spaces.leaves:
                value = leaf.pick(final, True)[copy] if is_batched else leaf.pick(final[copy])
                self.observations[leaf.name][copy] = value
        final_info = info.get("final_info")
        if isinstance(final_info, np.ndarray):  # As in Gymnasium 0.29.
            final_info = list(final_info)
        final_info = batched(final_info)
        self.infos.take_masks(final_info, ended)
        final_info = self.infos.actions_taken.take_batch(final_info, ended)
        self.infos.count_batch(final_info, ended, ended)

    def _stand_in(self, ended: Array) -> dict[str, Any]:
        """Returns the observations before as the last, for a simulator that computes none.

        A time limit then bootstraps from those, and not from the start of the next episode.
        """
        if not ended.any():
            return {}
        before = deepcopy(self.observations)
        masks = {MASK: before[MASK]} if MASK in before else {}
        return {FINAL_OBS: self.spaces.nested(before), "final_info": masks}

    def _begin_episodes(self, ended: Array) -> None:
        """Takes the ended copies from their final row to their first, while the others idle."""
        if self._mode is AutoresetMode.DISABLED:
            mask = (self.flags & FINAL).astype(np.bool_)
            observations, info = self._env.reset(options={"reset_mask": mask})
            self.infos.take_masks(self._columns(info), mask)
            self._starts = {x.name: x.pick(observations, True) for x in self.spaces.leaves}
        for name, array in self._starts.items():
            self.observations[name][ended] = array[ended]
        self.flags |= IDLE
        self.reward.fill(0)

    def _start(self, copy: int, seed: int | None, each: Sequence[int] | None = None) -> None:
        """Resets all copies, with a seed for `each` if the environment is known to take those."""
        self._ages.fill(0)
        for each_copy in range(len(self)):
            self.infos.episodes.give_up(each_copy)
        bare, given = self._env.unwrapped, cast(Any, seed)
        if each and isinstance(bare, SyncVectorEnv | AsyncVectorEnv | EnvPool):
            given = list(each)
        elif each and type(bare).__module__.startswith("ale_py"):
            given = np.array(each)
        observations, info = self._env.reset(seed=given)
        if device := device_of(observations):
            self._env = OnHost(self._env, device)
            observations, info = self._env.started(observations, info)
        self.infos.take_masks(self._columns(info), self._everyone)
        check_observation(self.spaces.leaves, observations, (len(self),))
        self._write(observations)
        self.reward.fill(0)
        self.flags.fill(FIRST)

    def _columns(self, info: Any) -> dict[str, Any]:
        columns = batched(info)
        return columns if self._masks is None else {MASK: self._masks()} | columns

    def _write(self, observations: Any) -> None:
        for leaf in self.spaces.leaves:
            self.observations[leaf.name][:] = leaf.pick(observations, True)
        if self._guard:
            self._guard.see(observations, is_batch=True)

    def _screen(self) -> None:
        while bad := non_finite(self._floats):
            self.faults.bystanders = set(range(len(self))) - bad.keys()
            self._rebuild(*min(bad.items()))


def _each(values: Any) -> Array:
    """Returns one value for each copy, also where they come as a column."""
    array = as_array(values)
    return array[:, 0] if array.shape[1:] == (1,) else array
