# Written by `make k8s` from repertory/deploy/k8s. Change it there, or in an overlay.
# PPO balances CartPole-v1 to a return of 475.
env:
  id: CartPole-v1
defaults: classic
steps: 500_000
target_return: 490
algo:
  name: ppo
  gamma: 0.98
  gae_lambda: 1
  learning_rate: 2e-3
  passes: 4
  minibatch_size: 512
  entropy_weight: 0
network:
  activation: relu
normalize:
  rewards: false
collect:
  streams: 64
  slots: 4
  block_length: 32
evaluation:
  every: 8_000
  episodes: 32
