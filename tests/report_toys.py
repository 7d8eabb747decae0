"""A plant whose scores are known, and whose names look like markup."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box

MARKUP = "<img src=x onerror=\"document.title='taken'\"><script>1</script>{{ 6*7 }}$\\frac$"


class Valve(gymnasium.Env):
    """An episode of two steps wastes the valve's opening on each. Its seed shifts the reward."""

    observation_space = Box(0, 255, (8, 8), np.uint8)
    action_space = Box(0, 2, (1,))

    def __init__(self, leak=0.0, key="waste", api_key=None, fails_above=None):
        self.leak, self.key, self.api_key, self.fails_above = leak, key, api_key, fails_above

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.luck, self.time = (seed or 0) % 5, 0
        return np.zeros((8, 8), np.uint8), {}

    def step(self, action):
        opening, self.time = float(action[0]), self.time + 1
        if self.fails_above and opening > self.fails_above and self.luck == 1:
            raise RuntimeError(f"the server refuses {self.api_key}")
        waste = opening * (1 + self.leak)
        info = {self.key: waste}
        return np.zeros((8, 8), np.uint8), 100 * self.luck + opening, self.time == 2, False, info


def fixed(observation, opening=1.0):
    return opening
