# Evolution strategies balance CartPole-v1, to a return of 475.
env:
  id: CartPole-v1
steps: 5_000_000
target_return: 490
algo:
  name: es
