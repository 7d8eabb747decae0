# PPO wins ALE/Pong-v5 by 18 points, without sticky actions, on a CPU. Needs the atari extra.
env:
  id: ALE/Pong-v5
  kwargs:
    repeat_action_probability: 0
    img_height: 42
    img_width: 42
steps: 1_000_000
algo:
  name: ppo
  learning_rate: 1e-3
  passes: 3
  minibatch_size: 128
  gamma: 0.98
  gae_lambda: 0.9
network:
  cnn:
    - {channels: 16, kernel: 4, stride: 2}
    - {channels: 32, kernel: 4, stride: 2}
  cnn_size: 128
  hidden: []
normalize:
  rewards: false
  codes: [observation] # Standardises each pixel, which makes the ball stand out.
  observation_clip: 10
collect:
  streams: 16
  slots: 1
  block_length: 64
  workers: false
evaluation:
  every: 50_000
  episodes: 4
