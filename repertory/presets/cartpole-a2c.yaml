# A2C balances CartPole-v1 to a return of 475.
env:
  id: CartPole-v1
steps: 500_000
target_return: 490
algo:
  name: a2c
  gamma: 0.98
  learning_rate: 3e-3
  entropy_weight: 0
collect:
  streams: 32
  slots: 4
evaluation:
  every: 10_000
  episodes: 16
