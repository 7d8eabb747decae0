# Evolution strategies land LunarLander-v3, to a return of 200. Needs the box2d extra.
env:
  id: LunarLander-v3
steps: 20_000_000
target_return: 215
algo:
  name: es
  population: 96
  learning_rate: 0.05
  give_up_after: 250
collect:
  streams: 24
evaluation:
  every: 100_000
