"""An environment of your own, and all that Repertory needs from one.

repertory train --env examples/glider.py:Glider --set env.max_episode_steps=100 --steps 100000
repertory train examples/glider.yaml
"""

import gymnasium as gym
import numpy as np


class Glider(gym.Env):
    """Hold a glider at its target altitude in gusty air. Each step earns up to 1."""

    observation_space = gym.spaces.Dict(
        {
            "error": gym.spaces.Box(-np.inf, np.inf, (1,)),  # Metres above the target.
            "climb": gym.spaces.Box(-np.inf, np.inf, (1,)),  # Metres a second.
        }
    )
    action_space = gym.spaces.Box(-15.0, 25.0, (1,))  # Degrees of elevator.

    def __init__(self, gusts=0.2):
        self.gusts = gusts

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.error, self.climb = self.np_random.uniform(-20, 20), 0.0
        return self._observe(), {}

    def step(self, action):
        self.climb += 0.05 * action[0] - 0.1 * self.climb + self.np_random.normal(0, self.gusts)
        self.error += 0.5 * self.climb
        reward = np.exp(-abs(self.error) / 10)
        crashed = abs(self.error) > 60
        return self._observe(), reward, crashed, False, {}

    def _observe(self):
        return {"error": np.float32([self.error]), "climb": np.float32([self.climb])}
