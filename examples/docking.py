"""A boat that must come to rest at a dock. It is paid only if it does."""

import gymnasium as gym
import numpy as np


class Docking(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (4,))  # Position and velocity.
    action_space = gym.spaces.Box(-1, 1, (2,))  # Thrust.

    def __init__(self, distance=12.0, current=0.0):
        self.distance = distance  # From the dock, at the start.
        self.current = current

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        angle = self.np_random.uniform(0, 2 * np.pi)
        self.position = self.distance * np.array([np.cos(angle), np.sin(angle)])
        self.velocity, self.fuel, self.time = np.zeros(2), 0.0, 0
        return self.observe(), {}

    def step(self, thrust):
        self.velocity = 0.6 * self.velocity + 0.3 * thrust
        self.position = self.position + self.velocity + [self.current, 0]
        self.fuel, self.time = self.fuel + float(thrust @ thrust), self.time + 1
        docked = np.hypot(*self.position) < 0.7 and np.hypot(*self.velocity) < 0.4
        info = {"is_success": docked, "fuel": self.fuel}
        return self.observe(), float(docked), bool(docked), self.time == 40, info

    def observe(self):
        return np.float32([*self.position, *self.velocity])
