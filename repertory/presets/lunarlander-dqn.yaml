# DQN lands LunarLander-v3 for a return of 200. Needs the box2d extra.
env:
  id: LunarLander-v3
steps: 500_000
target_return: 220
algo:
  name: dqn
  gamma: 0.995
  n_step: 8
  learning_rate: 2e-3
  batch_size: 256
  updates_per_step: 0.06
  target_period: 16
  dueling: false
  epsilon: 0.3
  epsilon_spread: 2
  epsilon_decay_steps: 10_000
normalize:
  rewards: true
collect:
  streams: 16
  block_length: 32
replay:
  rows: 100_000
evaluation:
  every: 25_000
  episodes: 6
