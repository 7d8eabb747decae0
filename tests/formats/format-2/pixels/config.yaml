env:
  id: repertory.demos.catch:Catch
  kwargs: {}
  backend: gymnasium
  wrappers: []
  max_episode_steps: null
  episodic_life: false
  max_items: 64
  pass_seed: true
  single_instance: false
  timeout: 60.0
  import_path: []
  spaces: null
  realtime: false
algo:
  name: dqn
  gamma: 0.99
  learning_rate: 0.0003
  updates_per_step: 0.125
  batch_size: 16
  updates_per_fetch: 4
  warmup_steps: 128
  schedule: constant
  decay: 0.9999
  max_gradient_norm: 10.0
  n_step: 3
  sequence_length: 16
  burn_in: 8
  random_shift: 0
  double: true
  dueling: true
  huber: null
  quantiles: 1
  target_period: 100
  epsilon: 0.4
  epsilon_spread: 7.0
  epsilon_decay_steps: 20000
seed: 0
steps: 256
episodes: null
seconds: null
generations: null
target_return: null
warm_start: null
demonstrations: null
cloning_steps: 2000
curiosity: false
curiosity_weight: 0.05
lockstep: false
defaults: current
compile: auto
precision: auto
network:
  cnn:
  - channels: 2
    kernel: 4
    stride: 4
  cnn_size: 8
  item_size: 64
  module: null
  lstm: null
  gru: null
  transformer: null
  hidden:
  - 8
  head: plain
  critic_hidden: null
  critic_head: null
  critic_atoms: null
  activation: relu
  critic_only: []
normalize:
  observations: true
  rewards: false
  reward_clip: null
  codes: []
  deviations:
  - 1.0
  - 1.0
collect:
  streams: 2
  slots: 2
  block_length: 16
  device: cpu
  balanced: false
  workers: auto
replay:
  rows: 2000
  bytes: 2147483648
  compressed: true
  shards: 1
  prioritized: false
  hindsight: false
  priority_exponent: 0.6
  importance_exponent: 0.4
symmetry:
  observation: null
  observation_signs: null
  action: null
  action_signs: null
  function: null
agents:
  policies: shared
  identify: false
  pad: false
  teams: {}
  rewards: own
  frozen: {}
  pool: 0
  pool_every: 20000
  pool_share: 0.5
  follow: null
  opponent: random
evaluation:
  every: 10000
  episodes: 1
  confirm_episodes: 100
  max_episode_steps: 30000
  training_episodes: 100
  patience: null
  min_gain: 0.0
  roll_back: null
  measure: return
  minimize: false
  target: null
  scenarios: {}
curriculum: []
log_seconds: 2.0
log_steps: null
checkpoint_seconds: 30.0
checkpoint_steps: null
keep_checkpoints: 0
keep_generations: false
video_steps: null
tensorboard: false
tracking: []
