# PPO defends the wall in Knights, Archers, Zombies, where agents die.
env:
  id: butterfly/knights_archers_zombies-v11
defaults: classic
steps: 1_000_000
target_return: 1.4
algo:
  name: ppo
  passes: 4
agents:
  identify: true
normalize:
  observations: false
collect:
  streams: 16
  block_length: 64
evaluation:
  every: 20_000
  episodes: 8
