"""Trains with Stable-Baselines3."""

import stable_baselines3
import torch
from journal import JOB
from zoo import train


def parameters(model):
    return {
        "PPO": lambda: [model.policy.mlp_extractor.policy_net, model.policy.action_net],
        "TD3": lambda: [model.actor.mu],
        "SAC": lambda: [model.actor.latent_pi, model.actor.mu],
        "DQN": lambda: [model.q_net],
    }[type(model).__name__]()


torch.set_num_threads(JOB["threads"])
train(stable_baselines3, vars(torch.nn), parameters)
