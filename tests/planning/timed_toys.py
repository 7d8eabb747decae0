"""Environments whose time limits are declared in unusual ways, or not at all."""

import time
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import SyncVectorEnv
from pettingzoo import AECEnv


class Runner(gym.Env):
    """Counts to `length` itself, and before that falls with a chance of `fall` in each step."""

    observation_space = action_space = Box(-1, 1, (1,))

    def __init__(self, length=None, ending="truncated", fall=0.0, pause=0.0, calls=None):
        self.length, self.ending, self.fall, self.pause = length, ending, fall, pause
        self.calls = calls

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        self.age += 1
        if self.pause:
            time.sleep(self.pause)
        if self.calls:
            with open(self.calls, "a") as file:  # noqa: PTH123
                file.write(".")
        is_over, falls = self.age == self.length, self.np_random.random() < self.fall
        terminated = falls or (is_over and self.ending == "terminated")
        return np.float32(action), 1.0, terminated, is_over and not terminated, {}


class Repeated(gym.Wrapper):
    """Repeats each action, and lets the body settle for some steps after a reset."""

    def __init__(self, env, times):
        super().__init__(env)
        self.times = times

    def reset(self, **options):
        start = self.env.reset(**options)
        for _ in range(7):
            self.env.step(np.zeros(1, np.float32))
        return start

    def step(self, action):
        for _ in range(self.times):
            if any((outcome := self.env.step(action))[2:4]):
                break
        return outcome


class Suite(Runner):
    """Keeps a simulator as shimmy does, with the two attributes that dm_control's has."""

    def __init__(self, seconds):
        super().__init__(fall=0.1)
        self._env = type("Environment", (), {})()
        self._env._step_limit, self._env._step_count = seconds / 0.025, 0

    def step(self, action):
        self._env._step_count += 1
        return super().step(action)


class Relay(AECEnv):
    """Two agents take turns, and the game counts their `moves` itself."""

    possible_agents = ("first", "second")
    metadata: ClassVar = {}

    def __init__(self, moves):
        self.moves = moves

    def observation_space(self, agent):
        return Runner.observation_space

    action_space = observation_space

    def observe(self, agent):
        return np.float32([self.draw])

    def reset(self, seed=None, options=None):
        self.agents, self.made, self.agent_selection = list(self.possible_agents), 0, "first"
        self.draw = np.random.default_rng(seed).random()
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "ab")
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        if self.truncations[self.agent_selection]:
            self._was_dead_step(action)
            return
        self.made += 1
        self.agent_selection = self.agents[self.made % 2]
        self.truncations = dict.fromkeys(self.agents, self.made == self.moves)


def runners(mode, **kwargs):
    return SyncVectorEnv([lambda: Runner(**kwargs)] * 3, autoreset_mode=mode)


def repeated_inside(times, limit):
    return gym.wrappers.TimeLimit(Repeated(Runner(), times), limit)
