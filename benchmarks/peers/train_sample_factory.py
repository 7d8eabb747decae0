"""Trains with Sample Factory. Settings are its flags.

With one thread it runs in its serial mode. With more it has as many rollout workers, unless
the settings have `num_workers`.
"""

import gymnasium
from journal import JOB, note
from sample_factory.algo.learning.learner import Learner
from sample_factory.cfg.arguments import parse_full_cfg, parse_sf_args
from sample_factory.envs.env_utils import register_env
from sample_factory.train import run_rl

# Its Gymnasium, 0.29, has only the version before.
ENV = JOB["env"].replace("LunarLander-v3", "LunarLander-v2")
train = Learner.train


def make(name, cfg=None, env_config=None, render_mode=None):
    return gymnasium.make(name)


def train_and_note(learner, batch):
    def network():
        model = learner.actor_critic
        moments = model.obs_normalizer.running_mean_std.running_mean_std["obs"]
        deviation = (moments.running_var + moments.eps).sqrt()
        normalizer = (moments.running_mean.numpy(), deviation.numpy(), moments.clip)
        encoder = getattr(model, "actor_encoder", None) or model.encoder
        return [encoder, model.action_parameterization], learner.cfg.nonlinearity, normalizer

    statistics = train(learner, batch)
    note(learner.env_steps, network)
    return statistics


Learner.train = train_and_note  # Its own saves come by the clock, and say nothing of updates.

if __name__ == "__main__":
    settings = dict(JOB["settings"])
    workers = settings.get("num_workers", JOB["threads"])
    settings |= {
        "env": ENV,
        "seed": JOB["seed"],
        "device": "cpu",
        "train_dir": JOB["folder"],
        "serial_mode": workers == 1,
        "num_workers": workers,
        "num_envs_per_worker": settings.pop("copies") // workers,
    }
    words = []
    for key, value in settings.items():
        words += [f"--{key}", *map(str, value if isinstance(value, list) else [value])]
    register_env(ENV, make)
    run_rl(parse_full_cfg(parse_sf_args(words)[0], words))
