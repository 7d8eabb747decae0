"""Installs and runs Stable-Baselines3."""

import functools
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.common import json_lines, scratch
from repertory.config.draft import Draft
from repertory.machine import usable_cores
from repertory.prepare import prepare

HERE = Path(__file__).parent
PACKAGES = ["stable-baselines3==2.9.2", "gymnasium[box2d]"]
PROBE_SECONDS = 30

# The tuned settings of RL Baselines3 Zoo 2.9.2, with Stable-Baselines3's defaults for the rest.
ZOO_LUNARLANDER_PPO = {
    "env": "LunarLander-v3",
    "steps": 1_000_000,
    "algo": {
        "name": "ppo",
        "gamma": 0.999,
        "gae_lambda": 0.98,
        "learning_rate": 3e-4,
        "schedule": "constant",
        "passes": 4,
        "minibatch_size": 64,
        "entropy_weight": 0.01,
    },
    "network": {"hidden": [64, 64], "activation": "tanh"},
    "normalize": {"observations": False, "rewards": False},
    "collect": {"streams": 16, "block_length": 1024},
}
ZOO_PENDULUM_TD3 = {
    "env": "Pendulum-v1",
    "steps": 200_000,  # The Zoo stops at 20,000. A rate needs its full minute.
    "algo": {"name": "td3", "gamma": 0.98, "learning_rate": 1e-3, "warmup_steps": 10_000},
    "network": {"hidden": [400, 300], "activation": "relu"},
    "normalize": {"observations": False},
    "collect": {"streams": 1, "block_length": 32},
    "replay": {"rows": 200_000},
}


def resolved(preset, settings):
    draft = Draft.read(preset)
    draft.update(settings, "benchmark")
    return prepare(draft).config


@functools.cache
def python():
    environment = HERE / ".peers/sb3"
    if not (environment / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        pip = [environment / "bin/pip", "install", "-q", "-c", HERE.parent / "constraints.txt"]
        subprocess.run([*pip, *PACKAGES], check=True)
        (environment / "installed").touch()
    return environment / "bin/python"


def train(config, threads, seconds, folder=None, save_every=0):
    """Its lines, with `time` counted from the command's start."""
    job = {"config": config, "threads": threads, "folder": folder, "save_every": save_every}
    command = [python(), HERE / "sb3_train.py", json.dumps(job, default=str)]
    with scratch() as own, (own / "lines").open("w") as output:
        started = time.time()
        try:
            subprocess.run(command, stdout=output, timeout=seconds, check=True)
        except subprocess.TimeoutExpired:
            output.flush()
        return [line | {"time": line["time"] - started} for line in json_lines(own / "lines")]


def rate(lines):
    """Steps a second from the end of the first update to the end of the last."""
    first, last = lines[0], lines[-1]
    return (last["env_steps"] - first["env_steps"]) / (last["time"] - first["time"])


@functools.cache
def _best_threads(config_json):
    config = json.loads(config_json)
    choices = sorted({1, usable_cores()})
    return max(choices, key=lambda threads: rate(train(config, threads, PROBE_SECONDS + 5)))


def best_threads(config):
    return _best_threads(json.dumps(config))


def policy(checkpoint, activation):
    """A saved PPO policy for a Discrete action space, as a function of one observation."""
    saved = dict(np.load(checkpoint))
    arrays = [array for name, array in saved.items() if name.startswith("arr_")]
    *hidden, (weight, bias) = zip(arrays[::2], arrays[1::2], strict=True)
    function = {"tanh": np.tanh, "relu": lambda x: np.maximum(x, 0)}[activation]

    def act(x):
        if "mean" in saved:
            x = np.clip((x - saved["mean"]) / np.sqrt(saved["var"] + 1e-8), -10, 10)
        for inner_weight, inner_bias in hidden:
            x = function(inner_weight @ x + inner_bias)
        return int(np.argmax(weight @ x + bias))

    return act
