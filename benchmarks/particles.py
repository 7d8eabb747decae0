"""Random and scripted policies for the particle tasks, whose published scores use other scales."""

import itertools
import statistics

import numpy as np

from benchmarks.scoring import EPISODES
from repertory.envs.zoo import find_game

# A particle coasts for 0.4 times its velocity, and a push moves where it will stop by 0.2.
COASTING = 0.4
PUSHES = 0.2 * np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])


def steer(velocity, offset):
    """The push after which it would come to rest nearest to the goal, so it also brakes."""
    return np.linalg.norm(offset - COASTING * velocity - PUSHES, axis=1).argmin()


def random(env, observations):
    return {agent: env.action_space(agent).sample() for agent in env.agents}


def listening(env, observations):
    """It knows the true goal from the first step."""
    seen, goal = observations["listener_0"], observations["speaker_0"].argmax()
    return {"speaker_0": goal, "listener_0": steer(seen[:2], seen[2:8].reshape(3, 2)[goal])}


def deaf(env, observations):
    """The middle of the landmarks is the best place for one who ignores the speaker."""
    seen = observations["listener_0"]
    return {"speaker_0": 0, "listener_0": steer(seen[:2], seen[2:8].reshape(3, 2).mean(0))}


def spreading(env, observations):
    seen = np.stack(list(observations.values()))
    offsets = seen[:, 4:10].reshape(3, 3, 2)
    distances = np.linalg.norm(offsets, axis=2)
    best = min(itertools.permutations(range(3)), key=lambda to: distances[range(3), to].sum())
    return {agent: steer(seen[i, :2], offsets[i, best[i]]) for i, agent in enumerate(observations)}


def team_return(name, act):
    """The mean over the agents, on the seeds that `repertory evaluate` uses."""
    env, returns = find_game(name)(), []
    for number, agent in enumerate(env.possible_agents):
        env.action_space(agent).seed(number)
    for seed in range(EPISODES):
        observations, total = env.reset(seed=seed)[0], 0.0
        while env.agents:
            observations, rewards, *_ = env.step(act(env, observations))
            total += sum(rewards.values())
        returns.append(total / len(env.possible_agents))
    return statistics.fmean(returns)
