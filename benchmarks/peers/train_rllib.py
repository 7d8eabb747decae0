"""Trains with RLlib. Settings are the arguments of its config's methods.

With one thread everything runs in this process. With more, PPO gets as many env runners.
"""

import os

os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}

import ray
import torch
from journal import JOB, note
from ray.rllib.algorithms.registry import ALGORITHMS

settings, threads = JOB["settings"], JOB["threads"]
name, training = settings["algorithm"], dict(settings["training"])
if isinstance(training.get("n_step"), list):
    training["n_step"] = tuple(training["n_step"])
runners = threads if name == "PPO" and threads > 1 else 0
if runners:
    ray.init(num_cpus=runners + 1, num_gpus=0, include_dashboard=False)
torch.set_num_threads(threads)
_, config = ALGORITHMS[name]()
algorithm = (
    config.environment(JOB["env"])
    .env_runners(
        num_env_runners=runners,
        num_envs_per_env_runner=settings.get("copies", 1) // max(runners, 1),
        rollout_fragment_length=settings.get("rollout_fragment_length", "auto"),
    )
    .training(**training)
    .rl_module(model_config=settings["model"])
    .reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=100)
    .debugging(seed=JOB["seed"])
    .build_algo()
)


def network():
    module = algorithm.get_module()
    modules = {
        "PPO": lambda: [getattr(module.encoder, "actor_encoder", module.encoder), module.pi],
        "SAC": lambda: [module.pi_encoder, module.pi],
        "DQN": lambda: [module.encoder, module.af],
    }[name]()
    return modules, settings["model"]["fcnet_activation"]


while True:
    result = algorithm.train()
    if result.get("learners"):
        note(result["num_env_steps_sampled_lifetime"], network)
