# A genetic algorithm drives CarRacing-v3 from pixels, to 300 in 500 steps. Needs the box2d extra.
env:
  id: CarRacing-v3
  max_episode_steps: 500
  wrappers:
    - repertory.demos.road:RoadMask
    - {id: FrameStackObservation, kwargs: {stack_size: 3}}
    - repertory.demos.road:RoadFeatures
    - repertory.demos.road:OnePedal
generations: 150
target_return: 350
algo:
  name: ga
  population: 30
  elites: 5
  offspring: [10, 5, 4, 3, 2, 1]
  trials: 1
  initial_scale: 1.5
  mutation: 0.07
  give_up_after: 40
network:
  hidden: [16, 8, 8]
collect:
  streams: 2
evaluation:
  every: 15_000
  episodes: 2
  confirm_episodes: 12
