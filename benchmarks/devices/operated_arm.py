"""The arm with a scripted operator, who watches its tip and steps in when that gets nowhere."""

from collections import deque

import numpy as np

from benchmarks.devices.arm import Arm

_WATCHED_STEPS, _LEAST_PROGRESS = 3, 0.03
_CLOSE_ENOUGH = 0.05
_TAKEOVER_STEPS = 10
_GAIN, _DAMPING = 8.0, 0.01


def operator(observation):
    """Damped least squares on the tip's offset, slowed to the joints' top speed."""
    directions = np.cumsum(np.arctan2(observation[2:4], observation[:2]))
    by_link = np.array([-np.sin(directions), np.cos(directions)]) / 2
    jacobian = np.stack([by_link.sum(1), by_link[:, 1]], axis=1)
    damped = jacobian @ jacobian.T + _DAMPING * np.eye(2)
    speeds = _GAIN * jacobian.T @ np.linalg.solve(damped, observation[4:])
    return np.float32(speeds / max(np.abs(speeds).max(), 1))


def nothing(observation):
    return np.zeros(2, np.float32)


class OperatedArm(Arm):
    def reset(self, *, seed=None, options=None):
        self._distances, self._steps_left = deque(maxlen=_WATCHED_STEPS + 1), 0
        return super().reset(seed=seed)

    def step(self, action):
        observation = self._observation()
        self._distances.append(np.linalg.norm(observation[4:]))
        if not self._steps_left and self._is_getting_nowhere():
            self._steps_left = _TAKEOVER_STEPS
        if not self._steps_left:
            return super().step(action)
        self._steps_left -= 1
        self._distances.clear()
        taken = operator(observation)
        *outcome, info = super().step(taken)
        return *outcome, info | {"action_taken": taken}

    def _is_getting_nowhere(self):
        first, last = self._distances[0], self._distances[-1]
        has_watched = len(self._distances) > _WATCHED_STEPS
        return has_watched and last > _CLOSE_ENOUGH and first - last < _LEAST_PROGRESS
