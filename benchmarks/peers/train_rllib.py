"""Trains with RLlib. Settings are the arguments of its config's methods.

With one thread everything runs in this process. With more, PPO gets as many env runners,
unless the settings have `runners`.
"""

import os

os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}

import gymnasium
import ray
import torch
from journal import JOB, note
from ray.rllib.algorithms.registry import ALGORITHMS
from ray.tune import register_env

settings, threads = JOB["settings"], JOB["threads"]
name, training = settings["algorithm"], dict(settings["training"])
if isinstance(training.get("n_step"), list):
    training["n_step"] = tuple(training["n_step"])
runners = settings.get("runners", threads if name == "PPO" and threads > 1 else 0)
if runners:
    ray.init(
        address="local",
        num_cpus=runners + 1,
        num_gpus=0,
        include_dashboard=False,
        _node_ip_address="127.0.0.1",
    )
# It would take an id that names a module for the path of a class.
register_env("task", lambda _, env=JOB["env"]: gymnasium.make(env))
torch.set_num_threads(threads)
_, config = ALGORITHMS[name]()
algorithm = (
    config.environment("task" if ":" in JOB["env"] else JOB["env"])
    .env_runners(
        num_env_runners=runners,
        num_envs_per_env_runner=settings.get("copies", 1) // max(runners, 1),
        rollout_fragment_length=settings.get("rollout_fragment_length", "auto"),
        **settings.get("env_runners", {}),
    )
    .learners(num_learners=0)  # APPO would start a process group, which listens on all addresses.
    .training(**training)
    .rl_module(model_config=settings["model"])
    .reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=100)
    .debugging(seed=JOB["seed"])
    .build_algo()
)


def network():
    module = algorithm.get_module()
    if name == "APPO":  # It sends new weights only to the runners that collect.
        module.set_state(algorithm.learner_group.get_weights()["default_policy"])
    modules = {
        "PPO": lambda: [getattr(module.encoder, "actor_encoder", module.encoder), module.pi],
        "SAC": lambda: [module.pi_encoder, module.pi],
        "DQN": lambda: [module.encoder, module.af],
    }[name.replace("APPO", "PPO")]()
    return modules, settings["model"]["fcnet_activation"]


while True:
    result = algorithm.train()
    if result.get("learners"):
        note(result["num_env_steps_sampled_lifetime"], network)
