# PPO, tuned for Ant-v5 in a million steps. Needs the mujoco extra.
env:
  id: Ant-v5
defaults: classic
steps: 1_000_000
algo:
  name: ppo
  gamma: 0.99
  gae_lambda: 0.85
  truncate_traces: true
  initial_deviation: 0.37
  final_deviation: 0.123
  noise_correlation: 0.0
  learning_rate: 1e-3
  schedule: linear
  kl_limit: 0.02
  passes: 8
  minibatch_size: 256
  clip_range: 0.2
  entropy_weight: 0.0
  value_weight: 0.5
  max_gradient_norm: 0.5
  max_lag: 1
  max_importance_weight: 2.0
  refresh_advantages: false
network:
  hidden: [64, 64]
  head: plain
  activation: tanh
normalize:
  observations: true
  rewards: true
  deviations: [0.1, 2.0]
  observation_clip: 10
  reward_clip: 10
collect:
  streams: 32
  block_length: 128
