"""Wrappers that reduce CarRacing's pixels to 32 numbers, and its controls to two."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

# In the frame: a point ahead of the car, the top of the dashboard, and the speedometer's column.
NOSE = (64, 47.5)
DASHBOARD = 84
SPEEDOMETER = 13

ANGLES = np.radians([-90, -65, -45, -30, -20, -12, -5, 0, 5, 12, 20, 30, 45, 65, 90])
REACH = 64


class RoadMask(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Observes 1 where the road is, which alone is grey, and on the white speedometer."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        self.observation_space = Box(0, 1, (96, 96), np.float32)

    def observation(self, observation: Any) -> Any:
        red, green, _ = np.moveaxis(observation.astype(np.int16), 2, 0)
        mask = ((abs(green - red) < 20) & (red > 80)).astype(np.float32)
        # The bar's top pixel is only partly lit, which makes it a much finer gauge.
        mask[DASHBOARD:] = 0
        mask[DASHBOARD:, SPEEDOMETER] = red[DASHBOARD:, SPEEDOMETER] / 255
        return mask


class RoadFeatures(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Turns a stack of masks into the road's reach along 15 rays, the speed, and their trends.

    A pair of mirrored rays gives its difference, which says where to steer, and its mean.
    """

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        self.observation_space = Box(-np.inf, np.inf, (2 * (len(ANGLES) + 1),), np.float32)
        distances = np.arange(2, REACH + 2)
        rows = NOSE[0] - np.outer(np.cos(ANGLES), distances)
        columns = NOSE[1] + np.outer(np.sin(ANGLES), distances)
        self._rays = np.rint(rows).astype(int).clip(0), np.rint(columns).astype(int).clip(0, 95)

    def observation(self, observation: Any) -> Any:
        reach = observation[:, *self._rays].cumprod(axis=2).sum(axis=2)
        speed = observation[:, DASHBOARD:, SPEEDOMETER].sum(axis=1, keepdims=True)
        left, ahead, right = np.hsplit(np.sqrt(reach) / 3 - 1.3, [7, 8])
        right = right[:, ::-1]
        # The speed is one input against 15, and must be loud for a mutation to heed it.
        *earlier, now = np.hstack([2 * (right - left), ahead, (left + right) / 2, 8 * (speed - 2)])
        return np.concatenate([now, now - np.mean(earlier, axis=0)], dtype=np.float32)


class OnePedal(gymnasium.ActionWrapper[Any, Any, Any]):
    """Takes steering and one pedal that brakes below 0, so that none drives with its brake on."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        self.action_space = Box(-1, 1, (2,), np.float32)

    def action(self, action: Any) -> Any:
        steering, pedal = action
        # A harder brake would lock the wheels.
        return np.array([steering, max(pedal, 0), 0.8 * max(-pedal, 0)], np.float32)
