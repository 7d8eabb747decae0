"""What Stable-Baselines3 and SBX share: their environments, and settings in the Zoo's form."""

import gymnasium
import numpy as np
from journal import JOB, note
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize

IS_ATARI = JOB["env"].startswith("ALE/")


def train(library, activations, parameters):
    """`activations` are by name. `parameters(model)` gives the policy's weights and biases."""
    settings = dict(JOB["settings"])
    name, steps, activation = (settings.pop(key) for key in ("algorithm", "steps", "activation"))
    env = _environment(settings.pop("n_envs", 1), settings.pop("subprocesses", False))
    if normalize := settings.pop("normalize", None):
        env = VecNormalize(env, gamma=settings["gamma"], **normalize)
    for key in settings.pop("linear", ()):
        settings[key] = LinearSchedule(settings[key], 0, end_fraction=1)
    if deviation := settings.pop("noise_std", None):
        shape = env.action_space.shape
        settings["action_noise"] = NormalActionNoise(np.zeros(shape), np.full(shape, deviation))
    policy = {"net_arch": settings.pop("net_arch"), "activation_fn": activations[activation]}
    kind = "CnnPolicy" if IS_ATARI else "MlpPolicy"
    model = getattr(library, name)(
        kind, env, seed=JOB["seed"], device="cpu", policy_kwargs=policy, **settings
    )

    def network():
        if not (normalize and env.norm_obs):
            return parameters(model), activation
        deviation = np.sqrt(env.obs_rms.var + env.epsilon)
        return parameters(model), activation, (env.obs_rms.mean, deviation, env.clip_obs)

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


def _environment(copies, in_subprocesses):
    if IS_ATARI:
        import ale_py

        gymnasium.register_envs(ale_py)
        games = make_atari_env(JOB["env"], copies, JOB["seed"], env_kwargs={"frameskip": 1})
        return VecFrameStack(games, 4)
    # Forked, its processes start at once and share torch's memory.
    forked = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
    return make_vec_env(JOB["env"], copies, seed=JOB["seed"], **forked if in_subprocesses else {})
