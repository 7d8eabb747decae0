# For client.py, which plays CartPole itself.
env:
  id: cartpole
  spaces:
    observation: {type: Box, shape: [4]}
    action: {type: Discrete, n: 2}
collect:
  streams: 8
evaluation:
  every: 2000
  training_episodes: 20
steps: 200_000
target_return: 300
