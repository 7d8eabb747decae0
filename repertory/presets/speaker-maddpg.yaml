# MADDPG teaches a speaker to guide a listener to its goal. Needs the mpe extra.
env:
  id: mpe/simple_speaker_listener-v4
steps: 1_000_000
target_return: -12
algo:
  name: maddpg
  gamma: 0.9
  learning_rate: 2e-3
network:
  hidden: [64, 64]
evaluation:
  every: 10_000
  episodes: 20
