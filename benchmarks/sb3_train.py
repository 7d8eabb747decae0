"""Trains with Stable-Baselines3, in its own environment, and prints a line of JSON as it goes.

The argument is JSON with a config in Repertory's keys, so that both get the very same settings.
"""

import json
import sys
import time

import numpy as np
import torch
from stable_baselines3 import PPO, TD3
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecNormalize

job = json.loads(sys.argv[1])
config, algo = job["config"], job["config"]["algo"]
torch.set_num_threads(job["threads"])

env = make_vec_env(config["env"]["id"], config["collect"]["streams"], seed=config["seed"])
normalize = config["normalize"]
if any(normalize.values()):
    env = VecNormalize(
        env,
        norm_obs=normalize["observations"],
        norm_reward=normalize["rewards"],
        gamma=algo["gamma"],
    )
rate = algo["learning_rate"]
common = {
    "gamma": algo["gamma"],
    "learning_rate": (lambda left: rate * left) if algo["schedule"] == "linear" else rate,
    "seed": config["seed"],
    "device": "cpu",
    "policy_kwargs": {
        "net_arch": config["network"]["hidden"],
        "activation_fn": {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU}[
            config["network"]["activation"]
        ],
    },
}
if algo["name"] == "ppo":
    model = PPO(
        "MlpPolicy",
        env,
        n_steps=config["collect"]["block_length"],
        batch_size=algo["minibatch_size"],
        n_epochs=algo["passes"],
        gae_lambda=algo["gae_lambda"],
        clip_range=algo["clip_range"],
        ent_coef=algo["entropy_weight"],
        vf_coef=algo["value_weight"],
        max_grad_norm=algo["max_gradient_norm"],
        **common,
    )
else:
    size = env.action_space.shape
    model = TD3(
        "MlpPolicy",
        env,
        buffer_size=config["replay"]["rows"],
        learning_starts=algo["warmup_steps"],
        batch_size=algo["batch_size"],
        tau=algo["tau"],
        gradient_steps=round(algo["updates_per_step"] * env.num_envs),
        action_noise=NormalActionNoise(np.zeros(size), np.full(size, algo["exploration_noise"])),
        **common,
    )


class Report(BaseCallback):
    """Runs after each update."""

    saved_at = 0

    def _on_step(self):
        return True

    def _on_rollout_start(self):
        if not model._n_updates:
            return
        line = {"time": time.time(), "env_steps": model.num_timesteps}
        if job["folder"] and model.num_timesteps - self.saved_at >= job["save_every"]:
            self.saved_at = model.num_timesteps
            line["checkpoint"] = f"{job['folder']}/{model.num_timesteps}.npz"
            layers = [*model.policy.mlp_extractor.policy_net[::2], model.policy.action_net]
            arrays = [p.detach().numpy() for layer in layers for p in (layer.weight, layer.bias)]
            statistics = vars(env.obs_rms) if normalize["observations"] else {}
            np.savez(line["checkpoint"], *arrays, **statistics)
        print(json.dumps(line), flush=True)


model.learn(config["steps"], callback=Report())
