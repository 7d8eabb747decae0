"""A task of DeepMind Control as off-policy papers run it, with each action held for two steps."""

import time

import gymnasium
import numpy as np

from repertory.envs.make.envpool import EnvPool

HELD_STEPS = 2
DECISIONS = 500


class Held(gymnasium.Env):
    def __init__(self, task, sleep):
        self._pool, self._sleep = EnvPool(task, {"num_threads": 1}, num_envs=1), sleep
        self.observation_space = self._pool.single_observation_space
        self.action_space = self._pool.single_action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        observations, _ = self._pool.reset(seed=int(self.np_random.integers(2**31 - 1)))
        return _of_the_copy(observations), {}

    def step(self, action):
        if self._sleep:
            time.sleep(self._sleep)
        actions, total = np.asarray(action, self.action_space.dtype)[None], 0.0
        for _ in range(HELD_STEPS):
            observations, reward, terminated, truncated, _ = self._pool.step(actions)
            total += float(reward[0])
            if terminated[0] or truncated[0]:
                break
        return _of_the_copy(observations), total, bool(terminated[0]), bool(truncated[0]), {}

    def close(self):
        self._pool.close()


def make(task, sleep=0.0):
    """`task` is EnvPool's id. Each decision takes `sleep` seconds longer."""
    return gymnasium.wrappers.TimeLimit(Held(task, sleep), DECISIONS)


def _of_the_copy(observations):
    return {key: np.asarray(values[0]) for key, values in observations.items()}
