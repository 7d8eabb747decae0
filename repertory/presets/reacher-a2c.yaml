# A2C moves Reacher-v5's arm at a third less cost than keeping it still. Needs the mujoco extra.
env:
  id: Reacher-v5
defaults: classic
steps: 2_000_000
target_return: -6.5
algo:
  name: a2c
  gamma: 0.95
  initial_deviation: 0.2
collect:
  streams: 20
  slots: 4
evaluation:
  every: 20_000
  episodes: 20
