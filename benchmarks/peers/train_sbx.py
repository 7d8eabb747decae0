"""Trains with SBX, which is Stable-Baselines3 in JAX."""

import os

import jax
import numpy as np
import sbx
from journal import JOB
from zoo import train


def parameters(model):
    """Flax numbers the layers. SAC's last one, which gives the deviations, is left out."""
    state = model.policy.qf_state if isinstance(model, sbx.DQN) else model.policy.actor_state
    count = len(JOB["settings"]["net_arch"]) + 1
    layers = (state.params["params"][f"Dense_{number}"] for number in range(count))
    return [np.asarray(x) for layer in layers for x in (layer["kernel"].T, layer["bias"])]


# When it is first used, XLA starts a thread for each core that it may have.
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: JOB["threads"]])
train(sbx, {"Tanh": jax.nn.tanh, "ReLU": jax.nn.relu}, parameters)
