"""Trains on one batch for each algorithm: on all of it, or under torchrun on this rank's half."""

import sys
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch

from repertory.agent.acting import snapshot
from repertory_learner.group import LearnerGroup
from repertory_learner.hardware.transfer import to_batch
from repertory_learner.training import Training
from tests.algorithms.settings import SETTINGS, actions_for
from tests.builders import CPU, Rollout, plan_for, windows_in

# Those that draw no random numbers in an update. PPO's one minibatch makes its shuffle harmless.
CASES = {"ppo": {"algo__minibatch_size": 10**6}, "a2c": {}, "impala": {}, "dqn": {}, "ddpg": {}}


def trained(group):
    state = {}
    for algo, keys in CASES.items():
        plan = plan_for("Match", {"actions": actions_for(algo)}, **SETTINGS[algo] | keys)
        windows = windows_in(Rollout(plan).segments(), plan.layout)
        windows = windows[np.arange(plan.layout.spec.fetch_windows) % len(windows)]
        windows["flags"][::2][0, 2:] = 0  # So that the halves have different numbers of steps.
        training = Training(plan, CPU)
        training.learn(to_batch(windows[group.rank :: group.size], plan, CPU), training.clock())
        state |= {f"{algo}/{name}": array for name, array in snapshot(training.trainer).items()}
    return state


if __name__ == "__main__":
    group = LearnerGroup.from_environment()
    group.join(torch.device("cpu"))
    safetensors.numpy.save_file(trained(group), Path(sys.argv[1], str(group.rank)))
    group.leave()
