# DQN with an LSTM (R2D2) balances CartPole-v1 without seeing velocities, to a return of 450.
env:
  id: CartPole-v1
  wrappers: [repertory.demos.memory:without_velocities]
steps: 500_000
target_return: 475
algo:
  name: dqn
  gamma: 0.98
  learning_rate: 2e-3
  batch_size: 512
  sequence_length: 8
  burn_in: 4
  n_step: 5
  updates_per_step: 0.0625
  target_period: 50
network:
  lstm: 32
  hidden: [64]
collect:
  block_length: 32
evaluation:
  every: 5_000
  episodes: 8
