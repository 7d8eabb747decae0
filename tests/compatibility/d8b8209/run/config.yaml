env:
  id: Pendulum-v1
  kwargs: {}
  wrappers: []
  max_episode_steps: null
  single_instance: false
  timeout: 60.0
  import_path: []
  spaces: null
  realtime: false
algo:
  name: sac
  gamma: 0.99
  warmup_steps: 64
  batch_size: 16
  learning_rate: 0.001
  schedule: constant
  decay: 0.9999
  max_gradient_norm: null
  updates_per_step: 1.0
  updates_per_fetch: 32
  n_step: 1
  sequence_length: 16
  burn_in: 8
  critic_learning_rate: null
  critic_weight_decay: 0.0
  random_first_steps: 0
  tau: 0.005
  initial_temperature: 0.2
  target_entropy: null
seed: 0
steps: 128
episodes: null
seconds: null
generations: null
target_return: null
warm_start: null
lockstep: false
network:
  cnn: []
  cnn_size: 256
  module: null
  lstm: null
  hidden:
  - 4
  activation: relu
normalize:
  observations: true
  rewards: false
  reward_clip: null
collect:
  streams: 2
  slots: 2
  block_length: 16
replay:
  rows: 2000
  bytes: 2147483648
  shards: 1
  prioritized: false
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
  every: 5000
  episodes: 0
  confirm_episodes: 100
  max_episode_steps: 30000
  training_episodes: 100
  patience: null
  min_gain: 0.0
  roll_back: null
log_seconds: 2.0
log_steps: null
checkpoint_seconds: 30.0
checkpoint_steps: null
keep_checkpoints: 0
keep_generations: false
video_steps: null
tensorboard: false
