"""Trains with Stable-Baselines3. Settings have the Zoo's form."""

import numpy as np
import stable_baselines3
import torch
from journal import JOB, note
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize

torch.set_num_threads(JOB["threads"])
settings = dict(JOB["settings"])
name, steps, activation = (settings.pop(key) for key in ("algorithm", "steps", "activation"))
# Forked, its processes start at once and share torch's memory.
forked = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
vector = forked if settings.pop("subprocesses", False) else {}
env = make_vec_env(JOB["env"], settings.pop("n_envs", 1), seed=JOB["seed"], **vector)
if normalize := settings.pop("normalize", None):
    env = VecNormalize(env, gamma=settings["gamma"], **normalize)
for key in settings.pop("linear", ()):
    settings[key] = LinearSchedule(settings[key], 0, end_fraction=1)
if deviation := settings.pop("noise_std", None):
    shape = env.action_space.shape
    settings["action_noise"] = NormalActionNoise(np.zeros(shape), np.full(shape, deviation))
policy = {"net_arch": settings.pop("net_arch"), "activation_fn": getattr(torch.nn, activation)}
model = getattr(stable_baselines3, name)(
    "MlpPolicy", env, seed=JOB["seed"], device="cpu", policy_kwargs=policy, **settings
)


def network():
    modules = {
        "PPO": lambda: [model.policy.mlp_extractor.policy_net, model.policy.action_net],
        "TD3": lambda: [model.actor.mu],
        "SAC": lambda: [model.actor.latent_pi, model.actor.mu],
        "DQN": lambda: [model.q_net],
    }[name]()
    if not (normalize and env.norm_obs):
        return modules, activation
    deviation = np.sqrt(env.obs_rms.var + env.epsilon)
    return modules, activation, (env.obs_rms.mean, deviation, env.clip_obs)


class Report(BaseCallback):
    noted = -np.inf

    def _on_step(self):
        return True

    def _on_rollout_start(self):
        # A line for every single step would cost it time.
        if model._n_updates and model.num_timesteps >= self.noted + 50:
            self.noted = model.num_timesteps
            note(model.num_timesteps, network)


model.learn(steps, callback=Report())
