"""Environments for following steps from a copy to a batch."""

import json
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete


class Tallied(gym.Env):
    """Each step adds a byte to the file `tally`, and pays a number that no other step does.

    Once the file `tally.hang` exists, the first copy renames it to `tally.hanging`, and does not
    return from its step for as long as that exists.
    """

    observation_space = Box(0, 7, (1,), np.float32)
    action_space = Discrete(2)

    def __init__(self, tally, seconds=0.0, copy_index=0):
        self._tally, self._seconds, self._is_first = Path(tally), seconds, copy_index == 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._age = 0
        return np.float32([0]), {}

    def step(self, action):
        if self._is_first and (order := self._tally.with_suffix(".hang")).exists():
            hanging = order.rename(order.with_suffix(".hanging"))
            while hanging.exists():
                time.sleep(0.01)
        with self._tally.open("ab", buffering=0) as file:
            file.write(b".")
            number = file.tell()
        time.sleep(self._seconds)
        self._age += 1
        return np.float32([self._age]), float(number), self._age == 7, False, {}


class Diarist(gym.Env):
    """Shows random values of any spaces, and writes each step to its file in the folder `diaries`.

    A step's reward is its key there.
    """

    def __init__(self, observation, action, diaries, longest, has_masks=False, copy_index=0):
        self.observation_space, self.action_space = _space(observation), _space(action)
        self._diary = Path(diaries, f"{copy_index}.jsonl")
        self._longest, self._has_masks = longest, has_masks
        self._reward = 4096.25 * (copy_index + 1)
        self._random = np.random.default_rng(copy_index)
        self.observation_space.seed(copy_index)

    def reset(self, *, seed=None, options=None):
        self._age, self._length = 0, self._random.integers(1, self._longest + 1)
        self._shown = []
        return self._show()

    def step(self, action):
        self._age += 1
        self._reward += 1
        reward = self._reward * self._random.choice([-1, 1])
        ends = self._age == self._length
        terminated, truncated = self._random.permutation([ends, ends and self._age % 2]).tolist()
        mask, (observation, info) = self._mask, self._show()
        entry = {"reward": reward, "action": leaves(action), "mask": mask, "shown": self._shown}
        with self._diary.open("a") as file:
            print(
                json.dumps(entry | {"terminated": bool(terminated), "ends": bool(ends)}), file=file
            )
        return observation, reward, bool(terminated), bool(truncated), info

    def _show(self):
        observation, self._mask = self.observation_space.sample(), None
        self._shown.append(leaves(observation))
        if not self._has_masks:
            return observation, {}
        mask = self._random.random(self.action_space.n) < 0.5
        mask[self._random.integers(len(mask))] = True
        self._mask = mask.tolist()
        return observation, {"action_mask": mask}


def stacked_diarist(frames, padding, copy_index=0, **kwargs):
    env = Diarist(copy_index=copy_index, **kwargs)
    return gym.wrappers.FrameStackObservation(env, frames, padding_type=padding)


def leaves(value):
    """Of a nested observation or action, each as a flat list."""
    if isinstance(value, dict | tuple):
        parts = value.values() if isinstance(value, dict) else value
        return [leaf for part in parts for leaf in leaves(part)]
    return [np.ravel(value).tolist()]


def _space(described):
    kind, *arguments = described
    if kind == "Dict":
        return gym.spaces.Dict({f"k/{i}": _space(part) for i, part in enumerate(arguments)})
    if kind == "Tuple":
        return gym.spaces.Tuple(map(_space, arguments))
    if kind == "Box":
        dtype, low, high, shape = arguments
        return Box(low, high, tuple(shape), np.dtype(dtype))
    if kind == "Discrete":
        return Discrete(arguments[0], start=arguments[1])
    return getattr(gym.spaces, kind)(arguments)


class Factions(gym.Env):
    """Episodes of one step. Action 0 pays 1 in even copies, and action 1 pays 3 in odd ones.

    Nothing shows which a copy is. Over all copies, action 1 is the better.
    """

    observation_space = Box(0, 1, (1,), np.float32)
    action_space = Discrete(2)

    def __init__(self, copy_index=0):
        self._payments = [0.0, 3.0] if copy_index % 2 else [1.0, 0.0]

    def reset(self, *, seed=None, options=None):
        return np.float32([0]), {}

    def step(self, action):
        return np.float32([0]), self._payments[action], True, False, {}
