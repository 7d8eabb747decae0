# PPO on ALE/Pong-v5, for a GPU. Its score is unverified. Needs the atari extra.
env:
  id: ALE/Pong-v5
steps: 10_000_000
algo:
  name: ppo
  learning_rate: 2.5e-4
  clip_range: 0.1
  passes: 4
network:
  cnn_size: 512
  hidden: []
normalize:
  rewards: false
  reward_clip: 1
collect:
  streams: 8
  block_length: 128
evaluation:
  every: 250_000
  episodes: 8
