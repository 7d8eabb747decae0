env:
  id: CartPole-v1
  kwargs: {}
  wrappers: []
  max_episode_steps: null
  single_instance: false
  timeout: 60.0
  import_path: []
  spaces: null
  realtime: false
algo:
  name: ppo
  gamma: 0.99
  schedule: linear
  entropy_weight: 0.01
  minibatch_size: 32
  learning_rate: 0.001
  decay: 0.9999
  max_gradient_norm: 0.5
  value_weight: 0.5
  initial_deviation: 0.6
  passes: 8
  gae_lambda: 0.95
  clip_range: 0.2
  max_lag: 1
  max_importance_weight: 2.0
seed: 0
steps: 256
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
  lstm: 4
  hidden:
  - 8
  activation: tanh
normalize:
  observations: true
  rewards: true
  reward_clip: null
collect:
  streams: 2
  slots: 2
  block_length: 16
replay:
  rows: 1000000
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
  every: 20000
  episodes: 1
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
keep_checkpoints: 1
keep_generations: false
video_steps: null
tensorboard: false
