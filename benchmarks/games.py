"""Baselines for the games, whose published scores use other scales, and self-play's record."""

import itertools
import statistics
from collections import Counter
from functools import cache

import numpy as np

import repertory
from benchmarks.common import SEEDS
from benchmarks.scoring import EPISODES, train_and_score
from benchmarks.tables import header, row
from repertory.envs.make.zoo import find_game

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


@cache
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


def speaker_goal():
    low, middle, high = (
        team_return("simple_speaker_listener_v4", act) for act in (random, deaf, listening)
    )
    goal = max(low + 0.8 * (high - low), middle)
    return f"{goal:.1f} (random {low:.1f}, deaf {middle:.1f}, scripted {high:.1f})"


def spread_goal():
    low, high = (team_return("simple_spread_v4", act) for act in (random, spreading))
    return f"{low + 0.7 * (high - low):.1f} (random {low:.1f}, scripted {high:.1f})"


def zombies_goal():
    low = team_return("knights_archers_zombies", random)
    return f"{2 * low:.2f} (random {low:.2f})"


def tictactoe():
    header("Seed", "Won", "Drawn", "Lost", "Illegal moves", "Thousand steps", "Seconds")
    for seed in SEEDS:
        result = train_and_score("tictactoe-ppo", seed, episodes=1, then=against_chance)
        counts = (result["then"][outcome] for outcome in (1, 0, -1, "illegal"))
        row(seed, *counts, f"{result['steps']:.0f}", f"{result['seconds']:.0f}")


def against_chance(folder):
    """1,000 games in alternating seats, played without Repertory's own evaluation."""
    policy, env = repertory.load(folder), find_game("tictactoe")()
    rng, outcomes = np.random.default_rng(0), Counter()
    for game in range(1000):
        env.reset(seed=game)
        seat = env.possible_agents[game % 2]
        for agent in env.agent_iter():
            seen, reward, terminated, truncated, _ = env.last()
            if terminated or truncated:
                outcomes[reward] += agent == seat
                env.step(None)
            elif agent == seat:
                env.step(move := policy.act({agent: seen})[agent])
                outcomes["illegal"] += not seen["action_mask"][move]
            else:
                env.step(rng.choice(np.flatnonzero(seen["action_mask"])))
    return outcomes
