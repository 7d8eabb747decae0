# TD3 walks BipedalWalker-v3 for a return of 290, mirroring its legs. Needs the box2d extra.
env:
  id: BipedalWalker-v3
steps: 1_000_000
target_return: 294
algo:
  name: td3
  learning_rate: 3e-4
  critic_learning_rate: 1e-3
  n_step: 3
  target_noise: 0.1
  updates_per_step: 0.25
  warmup_steps: 10_000
  tau: 0.01
normalize:
  reward_clip: 5
symmetry:
  # The hull, the second leg, the first leg, and the lidar.
  observation: [0, 1, 2, 3, 9, 10, 11, 12, 13, 4, 5, 6, 7, 8, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23]
  action: [2, 3, 0, 1]
collect:
  streams: 8
  block_length: 32
evaluation:
  every: 25_000
  episodes: 6
