# SAC swings up Pendulum-v1 for a return of -175.
env:
  id: Pendulum-v1
defaults: classic
steps: 20_000
target_return: -155
algo:
  name: sac
  gamma: 0.96
  n_step: 5
  learning_rate: 8e-3
  batch_size: 128
  updates_per_step: 0.25
  updates_per_fetch: 16
  warmup_steps: 1_000
  tau: 0.1
network:
  hidden: [64, 64]
collect:
  streams: 16
  block_length: 16
evaluation:
  every: 1_000
