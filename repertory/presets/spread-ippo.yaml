# PPO, with one policy and no central critic, spreads three agents over three landmarks. Needs the mpe extra.
env:
  id: mpe/simple_spread-v4
steps: 3_000_000
target_return: -13.8
algo:
  name: ppo
  gamma: 0.8
  gae_lambda: 0.7
  learning_rate: 2e-3
  passes: 5
  entropy_weight: 0.003
  minibatch_size: 512
network:
  activation: relu
collect:
  streams: 32
  block_length: 26
evaluation:
  every: 25_000
  episodes: 20
