# PPO learns tic-tac-toe against its own past versions, and is scored against random moves.
env:
  id: classic/tictactoe-v3
defaults: classic
steps: 2_000_000
target_return: 0.9
algo:
  name: ppo
  learning_rate: 2e-3
  entropy_weight: 0.1
  passes: 4
  minibatch_size: 512
agents:
  pool: 8
  pool_every: 50_000
network:
  hidden: [128, 128]
  activation: relu
collect:
  streams: 64
  block_length: 32
evaluation:
  every: 40_000
  episodes: 100
  confirm_episodes: 1000
