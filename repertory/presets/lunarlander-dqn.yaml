# DQN lands LunarLander-v3 for a return of 200. Needs the box2d extra.
env:
  id: LunarLander-v3
steps: 500_000
target_return: 220
algo:
  name: dqn
  n_step: 8
evaluation:
  episodes: 8
