# SAC swings up Pendulum-v1 for a return of -175.
env:
  id: Pendulum-v1
steps: 20_000
target_return: -155
algo:
  name: sac
  gamma: 0.98
  learning_rate: 3e-3
  batch_size: 128
  warmup_steps: 1_000
  tau: 0.02
network:
  hidden: [64, 64]
normalize:
  observations: false
collect:
  block_length: 16
evaluation:
  every: 1_000
