# MADDPG spreads three agents over three landmarks. Needs the mpe extra.
env:
  id: mpe/simple_spread-v4
steps: 2_000_000
target_return: -13.8
algo:
  name: maddpg
  gamma: 0.85
  learning_rate: 2e-3
  team_critic: true
agents:
  policies: shared
evaluation:
  every: 20_000
  episodes: 20
