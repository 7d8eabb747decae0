"""A task of DeepMind Control as off-policy papers run it, with each action held for two steps."""

import time

import envpool
import gymnasium
import numpy as np

HELD_STEPS = 2
DECISIONS = 500


class Held(gymnasium.Env):
    def __init__(self, task, sleep):
        self._task, self._sleep, self._pool = task, sleep, None
        spec = envpool.make_spec(task)
        self.observation_space = spec.gymnasium_observation_space
        self.action_space = spec.gymnasium_action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None or self._pool is None:  # A pool takes a seed only when it is made.
            own_seed = int(self.np_random.integers(2**31 - 1))
            self._pool = envpool.make_gymnasium(self._task, num_threads=1, seed=own_seed)
        return _of_the_copy(self._pool.reset()[0]), {}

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
        self._pool = None  # Its thread ends when it is freed.


def make(task, sleep=0.0):
    """`task` is EnvPool's id. Each decision takes `sleep` seconds longer."""
    return gymnasium.wrappers.TimeLimit(Held(task, sleep), DECISIONS)


def _of_the_copy(observations):
    return {key: np.asarray(values[0]) for key, values in observations.items()}
