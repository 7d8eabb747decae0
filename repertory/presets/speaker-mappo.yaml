# MAPPO teaches a speaker to guide a listener to its goal. Needs the mpe extra.
env:
  id: mpe/simple_speaker_listener-v4
defaults: classic
steps: 3_000_000
target_return: -12
algo:
  name: mappo
  gamma: 0.9
  gae_lambda: 0.8
  learning_rate: 2e-3
  passes: 4
  minibatch_size: 512
collect:
  streams: 64
  block_length: 26
evaluation:
  every: 20_000
  episodes: 20
