# DDPG lands LunarLanderContinuous-v3 for a return of 200. Needs the box2d extra.
env:
  id: LunarLanderContinuous-v3
steps: 300_000
target_return: 220
algo:
  name: ddpg
  learning_rate: 5e-4
  critic_learning_rate: 1e-3
  # With short returns, the critic's optimism outweighs the fuel, and the lander hovers for ever.
  n_step: 15
  batch_size: 128
  updates_per_step: 0.25
  exploration_noise: 0.15
  tau: 0.01
evaluation:
  every: 10_000
  episodes: 6
