# PPO with an LSTM balances CartPole-v1 without seeing velocities, to a return of 450.
env:
  id: CartPole-v1
  wrappers: [repertory.demos.memory:without_velocities]
steps: 500_000
target_return: 475
algo:
  name: ppo
  gamma: 0.98
  learning_rate: 3e-3
  minibatch_size: 512
  entropy_weight: 0
network:
  lstm: 32
  hidden: [64]
  activation: relu
collect:
  streams: 64
  block_length: 16
evaluation:
  every: 10_000
  episodes: 16
