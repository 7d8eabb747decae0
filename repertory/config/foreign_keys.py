"""Our keys for the settings of Stable-Baselines3, RLlib and CleanRL. docs/migrating.md has more."""

from collections.abc import Container

# Where a setting has several, the first that the algorithm takes is the one.
_OURS = {
    "collect.streams": "n_envs num_envs num_envs_per_env_runner",
    "algo.n_step": "n_steps",
    "collect.block_length": "n_steps num_steps rollout_fragment_length",
    "env.kwargs": "env_kwargs env_config",
    "env.id": "env_id",
    "env.wrappers": "wrapper_class env_wrapper frame_stack",
    "steps": "total_timesteps n_timesteps timesteps",
    "algo.learning_rate": "lr actor_lr policy_lr",
    "algo.critic_learning_rate": "critic_lr q_lr",
    "algo.schedule": "anneal_lr lr_schedule",
    "algo.max_gradient_norm": "max_grad_norm grad_clip",
    "algo.passes": "n_epochs num_epochs update_epochs epochs num_sgd_iter",
    "algo.minibatch_size": "batch_size sgd_minibatch_size num_minibatches",
    "algo.batch_size": "minibatch_size train_batch_size train_batch_size_per_learner",
    "algo.gae_lambda": "lambda lambda_ lam",
    "algo.clip_range": "clip_param clip_coef",
    "algo.initial_temperature": "ent_coef initial_alpha alpha",
    "algo.entropy_weight": "ent_coef entropy_coeff entropy_coef",
    "algo.value_weight": "vf_coef vf_loss_coeff",
    "algo.initial_deviation": "log_std_init",
    "replay.rows": "buffer_size capacity",
    "replay.prioritized": "prioritized_replay",
    "algo.warmup_steps": "learning_starts num_steps_sampled_before_learning_starts",
    "algo.updates_per_step": "train_freq gradient_steps training_intensity train_frequency",
    "algo.target_period": "target_update_interval target_network_update_freq",
    "algo.epsilon": "exploration_final_eps",
    "algo.epsilon_decay_steps": "exploration_fraction",
    "algo.double": "double_q",
    "algo.exploration_noise": "action_noise noise_std",
    "algo.target_noise": "target_policy_noise policy_noise",
    "network.hidden": "net_arch fcnet_hiddens policy_kwargs",
    "network.activation": "activation_fn fcnet_activation",
    "network.lstm": "use_lstm lstm_cell_size lstm_hidden_size",
    "network.module": "features_extractor_class",
    "normalize.observations": "norm_obs",
    "normalize.rewards": "norm_reward",
    "evaluation.every": "eval_freq evaluation_interval",
    "evaluation.episodes": "n_eval_episodes evaluation_duration",
    "checkpoint_steps": "save_freq",
    "tensorboard": "tensorboard_log",
}
# Before the algorithm is known, a word with two meanings gets PPO's.
_USUAL = {key.partition(".")[2] for key in _OURS} - {"n_step", "initial_temperature"}


def our_key(word: str, algorithms_own: Container[str] | None) -> str | None:
    """`algorithms_own` are the keys under `algo`, if the algorithm is known yet."""
    for key, theirs in _OURS.items():
        section, _, name = key.partition(".")
        is_there = section != "algo" or name in (algorithms_own or _USUAL)
        if word.lower() in theirs.split() and is_there:
            return key
    return None
