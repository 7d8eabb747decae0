# IMPALA balances CartPole-v1 to a return of 475.
env:
  id: CartPole-v1
steps: 1_000_000
target_return: 490
algo:
  name: impala
  gamma: 0.98
  learning_rate: 3e-3
  entropy_weight: 0.001
collect:
  streams: 32
  slots: 4
evaluation:
  every: 10_000
  episodes: 16
