"""Environments in which an operator or a safety filter takes other actions than the policy's."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import SyncVectorEnv

SPACES = {
    "box": (Box(10, 20, (2,)), [11, 25]),
    "discrete": (Discrete(1_000, start=5), 7),
    "dict": (Dict(dose=Box(0, 4, (1,)), valve=Discrete(3, start=1)), {"dose": [3], "valve": 2}),
}
"""Each with the operator's action."""


class Helped(gymnasium.Env):
    """Four steps, which pay 1 each. On those in `helped`, the operator earns 10.

    It observes the step's number. With `every`, only the episodes of such seeds get help.
    """

    observation_space = Box(0, 4, (1,))

    def __init__(self, space="box", helped=(1, 3), key="action_taken", taken=None, every=1):
        self.action_space, self._taken = SPACES[space]
        self._taken = self._taken if taken is None else taken
        self._helped, self._key, self._every = helped, key, every

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._step, self._is_watched = 0, not (seed or 0) % self._every
        return np.float32([0]), {}

    def step(self, action):
        is_helped = self._is_watched and self._step in self._helped
        info = {self._key: self._taken if is_helped else action}
        if self._key != "action_taken":  # gym-hil's, where the stick's position may count or not.
            info = {self._key: self._taken, "is_intervention": is_helped}
        self._step += 1
        return np.float32([self._step]), 10 if is_helped else 1, self._step == 4, False, info


def helped_vector(num_envs, mode, **kwargs):
    return SyncVectorEnv([lambda: Helped(**kwargs)] * num_envs, autoreset_mode=mode)


class ClipsInPlace(Helped):
    def step(self, action):
        action[:] = 12
        return *super().step(action)[:4], {"action_taken": action}


def middle(observation):
    return np.float32([15, 15])


class Throttle(gymnasium.Env):
    """One step, which pays the throttle less 2. Past 0.3 it crashes, unless a filter brakes."""

    observation_space = Box(0, 1, (1,))

    def __init__(self, is_filtered=True, is_discrete=False):
        self._throttles = [-1, -0.5, 0, 0.5, 1] if is_discrete else None
        self.action_space = Discrete(5) if is_discrete else Box(-1, 1, (1,))
        self._is_filtered = is_filtered

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([1]), {}

    def step(self, action):
        throttle, info = self._throttles[action] if self._throttles else action[0], {}
        if throttle > 0.3 and self._is_filtered:
            throttle, info = -1, {"action_taken": 0 if self._throttles else [-1]}
        return np.float32([1]), -10 if throttle > 0.3 else throttle - 2, True, False, info


class Overruled(Throttle):
    """Nothing crashes, but on every second step a timid operator brakes for no reason."""

    def step(self, action):
        info = {}
        if self.np_random.random() < 0.5:
            action = info["action_taken"] = 0 if self._throttles else [-1]
        throttle = self._throttles[action] if self._throttles else action[0]
        return np.float32([1]), -abs(throttle), True, False, info


class Taught(gymnasium.Env):
    """One step, which shows a digit. An operator plays it, on each of their first `lessons` steps.

    With `pays`, the next digit would have earned 1.
    """

    observation_space = action_space = Discrete(4)

    def __init__(self, lessons=10**9, pays=False):
        self._lessons, self._pays = lessons, pays

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._digit = int(self.np_random.integers(4))
        return self._digit, {}

    def step(self, action):
        self._lessons -= 1
        taken = self._digit if self._lessons >= 0 else action
        reward = self._pays and taken == (self._digit + 1) % 4
        return (
            0,
            float(reward),
            True,
            False,
            {"action_taken": taken, "agrees": action == self._digit},
        )
