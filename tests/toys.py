"""Tiny environments whose right answers can be worked out by hand, and some that misbehave."""

import contextlib
import ctypes
import os
import signal
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv


class Toy(gym.Env):
    """Counts its steps. Subclasses say what it shows and pays."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, length=5, ending="truncated", discrete=False):
        self.length, self.ending = length, ending
        if discrete:
            self.action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), f"{action!r} is not in {self.action_space}"
        reward = self.pay(action)
        self.t += 1
        over = self.t >= self.length
        terminated, truncated = self.ending != "truncated", self.ending != "terminated"
        return self.observe(), reward, over and terminated, over and truncated, {}

    def observe(self):
        return np.ones(1, np.float32)

    def pay(self, action):
        return 1.0


class Lottery(Toy):
    """Whatever is done, every tenth step pays 100."""

    def __init__(self):
        super().__init__(length=10, discrete=True)

    def pay(self, action):
        return 100.0 * (self.t == 4)


class Counting(Toy):
    """Shows the step's number, always in the same array, and pays that number."""

    def __init__(self, length=5, ending="truncated", copy_index=0, stagger=0):
        super().__init__(length + stagger * copy_index, ending)
        self.shown = np.zeros(1, np.float32)

    def observe(self):
        self.shown[0] = self.t
        return self.shown

    def pay(self, action):
        return float(self.t)


class Nudged(Toy):
    """Shows a position that starts at 0, and that each action moves by a hundredth of itself."""

    def observe(self):
        if not self.t:
            self.position = np.zeros(1, np.float32)
        return self.position

    def pay(self, action):
        self.position = self.position + action / 100
        return 1.0


def counting_vector(num_envs, mode):
    makers = [lambda i=i: Counting(3, copy_index=i, stagger=1) for i in range(num_envs)]
    return SyncVectorEnv(makers, autoreset_mode=mode, copy=False)


def three_toys():
    return SyncVectorEnv([Toy] * 3)


class Random(Toy):
    def observe(self):
        return self.np_random.random(1, np.float32)


class Match(Toy):
    """Shows a sign, and pays 1 for the action that goes with it. The best return is its length."""

    CHOICES = {
        "box": (spaces.Box(2, 10, (1,)), [3], [9]),
        "discrete": (spaces.Discrete(3, start=-1), -1, 1),
        "multi_discrete": (spaces.MultiDiscrete([2, 3], start=[5, 0]), [5, 2], [6, 1]),
        "multi_binary": (spaces.MultiBinary(2), [0, 1], [1, 0]),
    }

    def __init__(self, actions="box", length=5, scale=1.0):
        super().__init__(length, "terminated")
        self.action_space, *self.answers = self.CHOICES[actions]
        self.scale = scale

    def observe(self):
        self.sign = int(self.np_random.integers(2))
        return np.float32([2 * self.sign - 1])

    def pay(self, action):
        miss = np.abs(action - np.array(self.answers[self.sign])).sum()
        closeness = 1 - miss / 4 if isinstance(self.action_space, spaces.Box) else miss == 0
        return self.scale * float(closeness)


def shifted(env, by):
    return gym.wrappers.TransformObservation(env, lambda observation: observation + by, None)


class Unbounded(Toy):
    action_space = spaces.Box(np.float32([-1, -1, -np.inf]), np.float32([1, 1, np.inf]))


class Graphs(Toy):
    observation_space = spaces.Graph(spaces.Box(0, 1, (2,)), None)


class Spaced(Toy):
    """Takes any spaces, and shows samples of its observation space."""

    def __init__(self, observation_space, action_space):
        super().__init__()
        self.observation_space, self.action_space = observation_space, action_space
        self.seen = []

    def observe(self):
        self.seen.append(self.observation_space.sample())
        return self.seen[-1]


class Faulty(Match):
    """Goes wrong at step `at` of every `every`-th episode of each copy."""

    def __init__(self, fault="raise", at=3, every=1, once=None, length=5):
        super().__init__("discrete", length)
        self.fault, self.at, self.every, self.once = fault, at, every, once
        self.episodes = 0

    def reset(self, *, seed=None, options=None):
        self.episodes += 1
        return super().reset(seed=seed)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if self.t == self.at and self.episodes % self.every == 0 and self._is_first_time():
            if self.fault == "raise":
                raise ValueError("the gearbox jammed")
            if self.fault == "hang":
                time.sleep(600)
            if self.fault == "segfault":
                ctypes.string_at(0)
            if self.fault == "nan":
                observation = np.float32([np.nan])
            if self.fault == "inf":
                reward = np.inf
            if self.fault == "shape":
                observation = np.zeros(3, np.float32)
        return observation, reward, *rest

    def _is_first_time(self):
        try:
            if self.once:
                Path(self.once).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True


def hard_to_make(once):
    if not Path(once).exists():
        Path(once).touch()
        raise OSError("the port is taken")
    return Toy()


class Logged(Match):
    """Writes a line for each copy that is made, except in the check's trial of two copies."""

    def __init__(self, log, copy_index):
        super().__init__("discrete")
        if Path(sys.argv[0]).stem == "interference":
            return
        with Path(log).open("a") as file:
            file.write(f"{copy_index} {os.getpid()}\n")


class OldStyle:
    """The old Gym API, on no base class."""

    observation_space = spaces.Box(0, 10, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, timeout=False):
        self.timeout = timeout

    def seed(self, seed):
        self.seeded = seed

    def reset(self):
        self.t = 0
        return [0.0]

    def step(self, action):
        self.t += 1
        return [self.t], 1, self.t == 3, {"TimeLimit.truncated": self.timeout}


class Recall(Match):
    """Shows the sign only at the start, and pays only for the last action. The best return is 1."""

    def __init__(self, actions="discrete", length=3, masked=False):
        super().__init__(actions, length)
        self.info = {"action_mask": [1, 0, 1]} if masked else {}

    def reset(self, **arguments):
        return super().reset(**arguments)[0], self.info

    def step(self, action):
        assert not self.info or action != 0
        return *super().step(action)[:4], self.info

    def observe(self):
        return super().observe() if self.t == 0 else np.float32([0])

    def pay(self, action):
        return super().pay(action) * (self.t == self.length - 1)


class Lamp(Recall):
    """Shows the sign as a lit corner of a picture: always, or with `once` only at the start."""

    def __init__(self, actions="discrete", shape=(6, 6, 3), once=False):
        super().__init__(actions, length=2)
        self.observation_space, self.once = spaces.Box(0, 255, tuple(shape), np.uint8), once

    def observe(self):
        picture = np.zeros(self.observation_space.shape, np.uint8)
        super().observe()
        if self.t == 0 or not self.once:
            picture.flat[slice(6) if self.sign else slice(-6, None)] = 255
        return picture


class Forbidden(Toy):
    """Action n pays n, but on odd steps only 0 and 1 are legal, and on even ones 1 and 2."""

    action_space = spaces.Discrete(3)

    def __init__(self, place="info", length=4, ending="truncated"):
        super().__init__(length, ending)
        self.place = place
        if place == "observation":
            parts = {"odd": Toy.observation_space, "action_mask": spaces.MultiBinary(3)}
            self.observation_space = spaces.Dict(parts)

    def reset(self, **arguments):
        return super().reset(**arguments)[0], self.info()

    def step(self, action):
        assert self.mask()[action], "an illegal action"
        return *super().step(action)[:4], self.info()

    def mask(self):
        return np.int8([1, 1, 0] if self.t % 2 else [0, 1, 1])

    def info(self):
        return {"action_mask": self.mask()} if self.place == "info" else {}

    def observe(self):
        odd = np.float32([self.t % 2])
        return odd if self.place == "info" else {"odd": odd, "action_mask": self.mask()}

    def pay(self, action):
        return float(action)


class Chatty(Counting):
    """Reports its step's number, and at the end that it has succeeded."""

    def step(self, action):
        *result, _ = super().step(action)
        info = {"t": self.t, "text": "hello", "arm": {"heat": 0.5}, "broken": np.nan}
        return *result, info | ({"won": True} if self.t == self.length else {})


def vector_of(num_envs, name, mode):
    if mode == "listed":
        return gym.wrappers.vector.DictInfoToList(vector_of(num_envs, name, "NextStep"))
    kind = globals()[name]
    return SyncVectorEnv(
        [lambda i=i: kind(length=3 + i) for i in range(num_envs)], autoreset_mode=mode
    )


def flipped(observation, action):
    """The symmetry of Match with discrete actions."""
    return -observation, -action


class Stalling(Match):
    """Pays by chance too. The process that finds the file `trigger` dies or stalls at once."""

    def __init__(self, trigger, fault=None):
        super().__init__()
        self.trigger, self.fault = Path(trigger), fault

    def pay(self, action):
        if self.fault:
            with contextlib.suppress(FileNotFoundError):
                self.trigger.unlink()
                os.kill(os.getpid(), signal.Signals[self.fault])
        time.sleep(0.004)
        return super().pay(action) + self.np_random.random()


class Fading(Toy):
    """Pays 1 for each of three steps, and from then on costs 1."""

    def pay(self, action):
        return 1.0 if self.t < 3 else -1.0
