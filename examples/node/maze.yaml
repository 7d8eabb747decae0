# For simulator.js, whose best return is -4.
env:
  id: maze
  spaces:
    observation: {type: Box, shape: [4], low: -2, high: 2}
    action: {type: Discrete, n: 4}
algo:
  name: ppo
  learning_rate: 3e-3
collect:
  streams: 16
  block_length: 32
evaluation:
  every: 2000
steps: 200_000
target_return: -4.2
