# DDPG lands LunarLanderContinuous-v3 for a return of 200. Needs the box2d extra.
env:
  id: LunarLanderContinuous-v3
steps: 300_000
target_return: 220
algo:
  name: ddpg
  n_step: 3
  batch_size: 128
  updates_per_step: 0.5
  noise: ornstein-uhlenbeck
evaluation:
  episodes: 8
