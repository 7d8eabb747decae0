# PPO lands LunarLander-v3 for a return of 200. Needs the box2d extra.
env:
  id: LunarLander-v3
steps: 1_500_000
target_return: 220
algo:
  name: ppo
  gamma: 0.999
  gae_lambda: 0.98
  learning_rate: 1e-3
  passes: 8
  minibatch_size: 512
  entropy_weight: 0.01
collect:
  streams: 32
  slots: 4
  block_length: 128
evaluation:
  every: 50_000
