# What each system is given, by the name of our preset for the task.
#
# Stable-Baselines3 and SBX: the tuned settings of RL Baselines3 Zoo 2.9.2.
# RLlib: those of Ray's rllib/examples/algorithms for CartPole and Pendulum. It has none for
#   LunarLander, and gets the Zoo's there.
# Sample Factory: those of its sf_examples.train_gym_env, its only ones for tasks of this kind.
# Repertory: the Zoo's in our keys, for the benchmarks that compare at the same settings.
cartpole-ppo:
  sb3: &cartpole_zoo
    algorithm: PPO
    steps: 100_000
    n_envs: 8
    n_steps: 32
    batch_size: 256
    n_epochs: 20
    gamma: 0.98
    gae_lambda: 0.8
    learning_rate: 0.001
    clip_range: 0.2
    linear: [learning_rate, clip_range]
    net_arch: [64, 64]
    activation: Tanh
  sbx: *cartpole_zoo
  rllib:
    algorithm: PPO
    copies: 64
    training: {lr: 0.0003, num_epochs: 6, vf_loss_coeff: 0.01}
    model: {fcnet_hiddens: [32], fcnet_activation: linear, vf_share_layers: true}
  sample_factory: &sample_factory
    algo: APPO
    copies: 40
    use_rnn: false
    recurrence: 1
    with_vtrace: false
    batch_size: 512
    reward_scale: 0.1
  repertory: # Its clip range stays constant.
    env: CartPole-v1
    steps: 100_000
    algo:
      name: ppo
      gamma: 0.98
      gae_lambda: 0.8
      learning_rate: 0.001
      passes: 20
      minibatch_size: 256
      entropy_weight: 0
    normalize: &raw {observations: false, rewards: false}
    collect: {streams: 8, block_length: 32}

lunarlander-ppo:
  sb3: &lunarlander_sb3
    algorithm: PPO
    steps: 1_000_000
    n_envs: 16
    n_steps: 1024
    batch_size: 64
    n_epochs: 4
    gamma: 0.999
    gae_lambda: 0.98
    ent_coef: 0.01
    net_arch: [64, 64]
    activation: Tanh
  sbx: *lunarlander_sb3
  rllib: &lunarlander_rllib
    algorithm: PPO
    copies: 16
    training:
      train_batch_size_per_learner: 16_384
      minibatch_size: 64
      num_epochs: 4
      gamma: 0.999
      lambda_: 0.98
      lr: 0.0003
      entropy_coeff: 0.01
      clip_param: 0.2
      vf_loss_coeff: 0.5
      vf_clip_param: 1.0e+9
      use_kl_loss: false
      grad_clip: 0.5
    model: {fcnet_hiddens: [64, 64], fcnet_activation: tanh, vf_share_layers: false}
  sample_factory: *sample_factory
  repertory:
    env: LunarLander-v3
    steps: 1_000_000
    algo:
      name: ppo
      gamma: 0.999
      gae_lambda: 0.98
      learning_rate: 0.0003
      schedule: constant
      passes: 4
      minibatch_size: 64
    normalize: *raw
    collect: {streams: 16, block_length: 1024}

pendulum-td3:
  sb3: &td3_zoo
    algorithm: TD3
    steps: &pendulum_steps 200_000 # The Zoo stops at 20,000, and a rate needs its full minute.
    gamma: 0.98
    buffer_size: 200_000
    learning_starts: 10_000
    noise_std: 0.1
    net_arch: [400, 300]
    activation: ReLU
  sbx: {<<: *td3_zoo, learning_rate: 0.001} # Which is Stable-Baselines3's default.
  repertory:
    env: Pendulum-v1
    steps: *pendulum_steps
    algo: {name: td3, gamma: 0.98, warmup_steps: 10_000, updates_per_step: 1}
    network: {hidden: [400, 300]}
    normalize: *raw
    collect: {streams: 1, block_length: 32}
    replay: {rows: 200_000}

pendulum-sac:
  sb3: &sac_zoo
    algorithm: SAC
    steps: 20_000
    learning_rate: 0.001
    net_arch: [256, 256]
    activation: ReLU
  sbx: *sac_zoo
  rllib:
    algorithm: SAC
    training:
      initial_alpha: 1.001
      actor_lr: 0.0002
      critic_lr: 0.0008
      alpha_lr: 0.0009
      n_step: [2, 5]
      target_network_update_freq: 1
      num_steps_sampled_before_learning_starts: 256
      replay_buffer_config:
        {type: PrioritizedEpisodeReplayBuffer, capacity: 100_000, alpha: 1.0, beta: 0.0}
    model:
      fcnet_hiddens: [256, 256]
      fcnet_activation: relu
      fcnet_kernel_initializer: xavier_uniform_
      head_fcnet_kernel_initializer: orthogonal_
      head_fcnet_kernel_initializer_kwargs: {gain: 0.01}
      fusionnet_hiddens: [256, 256, 256]
      fusionnet_activation: relu

lunarlander-dqn:
  sb3: &dqn_zoo
    algorithm: DQN
    steps: 100_000
    learning_rate: 0.00063
    batch_size: 128
    buffer_size: 50_000
    learning_starts: 0
    target_update_interval: 250
    train_freq: 4
    gradient_steps: -1
    exploration_fraction: 0.12
    exploration_final_eps: 0.1
    net_arch: [256, 256]
    activation: ReLU
  sbx: {<<: *dqn_zoo, gradient_steps: 4} # It does not take -1 for that.
  rllib:
    algorithm: DQN
    rollout_fragment_length: 4
    training:
      lr: 0.00063
      train_batch_size_per_learner: 128
      training_intensity: 128
      num_steps_sampled_before_learning_starts: 128
      target_network_update_freq: 250
      epsilon: [[0, 1.0], [12_000, 0.1]]
      double_q: false
      dueling: false
      grad_clip: 10
      replay_buffer_config: {type: EpisodeReplayBuffer, capacity: 50_000}
    model:
      fcnet_hiddens: [256]
      fcnet_activation: relu
      head_fcnet_hiddens: [256]
      head_fcnet_activation: relu
  repertory:
    env: LunarLander-v3
    steps: 100_000
    algo:
      name: dqn
      learning_rate: 0.00063
      updates_per_step: 1
      warmup_steps: 128
      n_step: 1
      double: false
      dueling: false
      target_period: 250
      epsilon: 0.1
      epsilon_spread: 0
      epsilon_decay_steps: 13_333
    network: {hidden: [256, 256]}
    normalize: *raw
    collect: {streams: 1, block_length: 32}
    replay: {rows: 50_000}

# No preset: LunarLander with slow steps. Each system has a process for each of 32 copies, so that
# they wait as little for each other as it allows. Batches keep their size.
slow-lunarlander:
  sb3: {<<: *lunarlander_sb3, n_envs: 32, n_steps: 512, subprocesses: true}
  rllib:
    <<: *lunarlander_rllib
    copies: 32
    runners: 32
    env_runners: {sample_timeout_s: 600} # Or it throws away a rollout that had a long step.
  rllib_appo: # Asynchronous. Ray has no tuned settings for this task, so these are its defaults.
    algorithm: APPO
    copies: 32
    runners: 32
    rollout_fragment_length: 50
    training: {}
    model: {fcnet_hiddens: [64, 64], fcnet_activation: tanh, vf_share_layers: false}
  sample_factory: {<<: *sample_factory, copies: 32, num_workers: 32, worker_num_splits: 1}

# No presets: the usual sizes for MuJoCo and Atari. SBX is fastest with many gradient steps in one
# call, so it makes 32 at a time, as we do.
halfcheetah-sac:
  sbx: &halfcheetah_sbx
    algorithm: SAC
    steps: 1_000_000
    n_envs: 4
    train_freq: 8
    gradient_steps: 32
    batch_size: 256
    learning_starts: 1000
    net_arch: [256, 256]
    activation: ReLU
  repertory: &halfcheetah
    env: HalfCheetah-v5
    defaults: classic
    precision: auto
    algo: &each_step
      {name: sac, batch_size: 256, updates_per_step: 1, updates_per_fetch: 32, warmup_steps: 1000}
    network: {hidden: [256, 256]}
    collect: {streams: 4}

halfcheetah-td3:
  sbx: {<<: *halfcheetah_sbx, algorithm: TD3, noise_std: 0.1}
  repertory: {<<: *halfcheetah, algo: {<<: *each_step, name: td3}}

halfcheetah-ppo:
  sbx:
    algorithm: PPO
    steps: 100_000_000
    n_envs: 8
    n_steps: 256
    n_epochs: 10
    batch_size: 64
    net_arch: [64, 64]
    activation: Tanh
  repertory:
    env: HalfCheetah-v5
    algo: {name: ppo, passes: 10, minibatch_size: 64}
    collect: {streams: 8, block_length: 256}

pong-ppo:
  sb3:
    algorithm: PPO
    steps: 10_000_000
    n_envs: 8
    n_steps: 128
    n_epochs: 4
    batch_size: 256
    net_arch: []
    activation: ReLU
  repertory:
    env: ALE/Pong-v5
    algo: {name: ppo, passes: 4, minibatch_size: 256}
    network: {cnn_size: 512, hidden: []}
    collect: {streams: 8, block_length: 128}
