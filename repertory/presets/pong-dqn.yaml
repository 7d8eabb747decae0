# DQN on ALE/Pong-v5, for a GPU. Its score is unverified. Needs the atari extra.
env:
  id: ALE/Pong-v5
steps: 10_000_000
algo:
  name: dqn
  learning_rate: 1e-4
  batch_size: 32
  updates_per_step: 0.25
  updates_per_fetch: 8
  warmup_steps: 20_000
  target_period: 500
  epsilon_decay_steps: 200_000
network:
  cnn_size: 512
  hidden: []
normalize:
  reward_clip: 1
replay:
  prioritized: true
evaluation:
  every: 250_000
  episodes: 8
