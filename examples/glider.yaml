# Trains the environment in glider.py. Paths are relative to this file.
env:
  id: glider.py:Glider
  kwargs:
    gusts: 0.3
  max_episode_steps: 100
  wrappers:
    - FlattenObservation
algo:
  name: td3
  warmup_steps: 1_000
steps: 20_000
target_return: 85
evaluation:
  every: 2_000
