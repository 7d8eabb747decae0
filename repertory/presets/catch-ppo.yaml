# PPO with a CNN catches nine balls in ten, from pixels.
env:
  id: repertory.demos.catch:Catch
steps: 500_000
target_return: 9.5
algo:
  name: ppo
  gamma: 0.9
  learning_rate: 1e-3
network:
  cnn_size: 128
  hidden: []
evaluation:
  every: 10_000
