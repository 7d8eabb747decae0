# PPO lands LunarLander-v3 for a return of 200. Needs the box2d extra.
env:
  id: LunarLander-v3
defaults: classic
steps: 1_000_000
target_return: 220
algo:
  name: ppo
  gamma: 0.999
  gae_lambda: 0.98
  learning_rate: 2.5e-3
  passes: 14
  minibatch_size: 512
  entropy_weight: 0.01
network:
  activation: relu
evaluation:
  every: 40_000
  episodes: 8
