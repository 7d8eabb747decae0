# DQN with a CNN catches nine balls in ten, from pixels.
env:
  id: repertory.demos.catch:Catch
steps: 200_000
target_return: 9.5
algo:
  name: dqn
  gamma: 0.9
  learning_rate: 1e-3
  epsilon_decay_steps: 10_000
network:
  cnn_size: 128
  hidden: []
evaluation:
  every: 4_000
