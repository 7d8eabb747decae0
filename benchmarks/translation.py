"""A preset's hyperparameters, as far as Stable-Baselines3 has them."""

from repertory.config.draft import Draft
from repertory.planning.preflight import prepare


def for_sb3(preset):
    plan = prepare(Draft.read(preset)).plan
    config, algo = plan.config, plan.settings
    normalize, streams = config.normalize, config.collect.streams
    settings = {
        "algorithm": algo.name.upper(),
        "steps": config.steps,
        "n_envs": streams,
        "gamma": algo.gamma,
        "learning_rate": algo.learning_rate,
        "linear": ["learning_rate"] * (algo.schedule == "linear"),
        "net_arch": config.network.hidden,
        "activation": {"tanh": "Tanh", "relu": "ReLU"}[config.network.activation],
    }
    if normalize.observations or normalize.rewards:
        settings["normalize"] = {
            "norm_obs": normalize.observations,
            "norm_reward": normalize.rewards,
        }
    if algo.name == "ppo":
        return settings | {
            "n_steps": config.collect.block_length,
            "batch_size": algo.minibatch_size,
            "n_epochs": algo.passes,
            "gae_lambda": algo.gae_lambda,
            "clip_range": algo.clip_range,
            "ent_coef": algo.entropy_weight,
        }
    updates = algo.updates_per_step * streams
    settings |= {
        "buffer_size": config.replay.rows,
        "learning_starts": algo.warmup_steps,
        "batch_size": algo.batch_size,
        "n_steps": algo.n_step,
        "train_freq": max(round(1 / updates), 1),
        "gradient_steps": max(round(updates), 1),
    }
    if algo.name == "dqn":  # It has no double or dueling form, and one epsilon for all copies.
        return settings | {
            "target_update_interval": round(algo.target_period / algo.updates_per_step),
            "exploration_fraction": algo.epsilon_decay_steps / config.steps,
            "exploration_final_eps": round(plan.policy().epsilons.mean().item(), 3),
        }
    if algo.name == "td3":
        return settings | {"tau": algo.tau, "noise_std": algo.exploration_noise}
    return settings | {"tau": algo.tau, "ent_coef": f"auto_{algo.initial_temperature}"}
