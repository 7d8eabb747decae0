# PPO balances CartPole-v1 to a return of 475.
env:
  id: CartPole-v1
steps: 500_000
target_return: 490
algo:
  name: ppo
  gamma: 0.98
  gae_lambda: 0.8
  learning_rate: 2e-3
  passes: 8
  minibatch_size: 512
  entropy_weight: 0.0
collect:
  streams: 64
  slots: 4
  block_length: 32
evaluation:
  every: 8_000
