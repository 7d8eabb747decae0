"""A simulated arm, and a program that drives it at 20 Hz as a real one's would.

python -m benchmarks.devices.arm MODULE:ENVIRONMENT ADDRESS SPOOL LEDGER SECONDS SEED
"""

import json
import pkgutil
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
import psutil
from gymnasium.spaces import Box

from repertory.client import Simulator

PERIOD = 0.05
SPACES = {
    "observation": {"type": "Box", "shape": [6]},
    "action": {"type": "Box", "shape": [2], "low": -1, "high": 1},
}

_STEPS = 50
_TOP_SPEED = 2.0
"""Of a joint, in radians a second."""


class Arm(gymnasium.Env):
    """Two joints in a plane, whose speeds are the action. The tip is to reach a target."""

    observation_space = Box(-np.inf, np.inf, (6,))
    action_space = Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.angles, pose = self.np_random.uniform([-1, 0.5], [1, 2.5], (2, 2))
        self.target, self.steps = tip(pose), 0
        return self._observation(), {}

    def step(self, action):
        self.angles = self.angles + _TOP_SPEED * PERIOD * np.clip(action, -1, 1)
        self.steps += 1
        distance = float(np.linalg.norm(self.target - tip(self.angles)))
        return self._observation(), -distance, False, self.steps == _STEPS, {"distance": distance}

    def _observation(self):
        offset = self.target - tip(self.angles)
        return np.float32([*np.cos(self.angles), *np.sin(self.angles), *offset])


def tip(angles):
    """Each link is half a unit long."""
    directions = np.cumsum(angles)
    return np.array([np.cos(directions).sum(), np.sin(directions).sum()]) / 2


def drive(environment, address, spool, ledger, seconds, seed):
    """The ledger has a line for each call that has returned.

    `steal` counts the seconds for which a virtual machine's host has withheld its cores.
    """
    arm, action = pkgutil.resolve_name(environment)(), None
    arm.reset(seed=int(seed))
    simulator = Simulator(address, local=True, spool=spool, name="arm", timeout=300)
    with simulator, Path(ledger).open("w", buffering=1) as lines:
        began = time.monotonic()
        for tick in range(round(float(seconds) / PERIOD)):
            if simulator.is_over:
                break
            due = began + tick * PERIOD
            time.sleep(max(due - time.monotonic(), 0))
            if action is None:
                line, observation = {}, arm.reset()[0]
                asked = time.monotonic()
                action = simulator.start(observation)
            else:
                observation, reward, terminated, truncated, info = arm.step(action)
                line, asked = {"action": action.tolist(), "reward": reward}, time.monotonic()
                action = simulator.step(observation, reward, terminated, truncated, info=info)
            now = time.monotonic()
            line |= {"seconds": now - asked, "late": now - due, "steal": psutil.cpu_times().steal}
            print(json.dumps(line), file=lines)
        simulator.close(timeout=300)  # Steps that stay in the spool would count as lost.


if __name__ == "__main__":
    drive(*sys.argv[1:])
