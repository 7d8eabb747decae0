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
  name: ga
  gamma: 0.99
  trials: 2
  population: 12
  mutation: 0.1
  mutation_schedule: constant
  mutation_decay: 0.99
  least_mutation: 0.01
  give_up_after: null
  give_up_below: null
  elites: null
  offspring: null
  crossover: 0.0
  initial_scale: 2.0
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
  lstm: null
  hidden:
  - 8
  activation: tanh
normalize:
  observations: false
  rewards: false
  reward_clip: null
collect:
  streams: 32
  slots: 4
  block_length: 128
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
  every: 1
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
keep_generations: true
video_steps: null
tensorboard: false
