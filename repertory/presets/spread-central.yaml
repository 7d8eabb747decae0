# One PPO policy spreads three agents over three landmarks. Needs the mpe extra.
env:
  id: mpe/simple_spread-v4
defaults: classic
steps: 3_000_000
target_return: -13.8
algo:
  name: ppo
  gamma: 0.85
  gae_lambda: 0.6
  learning_rate: 7e-4
  passes: 4
  minibatch_size: 208
  entropy_weight: 0.02
  value_weight: 2
  max_gradient_norm: 5
agents:
  policies: central
network:
  hidden: [128, 128]
  activation: relu
normalize:
  observations: false
collect:
  streams: 32
  block_length: 26
evaluation:
  every: 25_000
  episodes: 20
