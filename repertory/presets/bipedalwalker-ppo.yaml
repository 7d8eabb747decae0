# PPO walks BipedalWalker-v3 for a return of 250. Needs the box2d extra.
env:
  id: BipedalWalker-v3
defaults: classic
steps: 5_000_000
target_return: 270
algo:
  name: ppo
  learning_rate: 7e-4
  passes: 10
  minibatch_size: 512
normalize:
  reward_clip: 10  # Without it, the cost of a fall keeps most seeds from a first stride.
collect:
  block_length: 256
evaluation:
  every: 100_000
  episodes: 8
