"""Plays CartPole with actions from `repertory train examples/outside.yaml`, until that ends."""

import sys

import gymnasium

from repertory.client import Simulator

env = gymnasium.make("CartPole-v1")
with Simulator(*sys.argv[1:]) as simulator:
    while not simulator.is_over:
        action = simulator.start(env.reset()[0])
        while action is not None:
            observation, reward, terminated, truncated, _ = env.step(action)
            action = simulator.step(observation, reward, terminated, truncated)
