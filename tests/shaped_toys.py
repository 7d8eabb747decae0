"""Environments with nested actions, lists, codes and other shapes that people bring.

Each episode is four rounds in which a sign is shown, and the best return is 4.
"""

import socket
from contextlib import suppress

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Graph, MultiBinary, Sequence, Text, Tuple
from gymnasium.vector import SyncVectorEnv
from pettingzoo import ParallelEnv

ROUNDS = 4


class Signs(gym.Env):
    observation_space = Box(-1, 1, (1,))
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.round = 0
        return self.draw(), {}

    def step(self, action):
        assert self.action_space.contains(action), f"{action!r} is not in {self.action_space}"
        reward = self.pay(action)
        self.round += 1
        return self.draw(), reward, self.round == ROUNDS, False, {}

    def draw(self):
        self.is_up = int(self.np_random.integers(2))
        return self.observe()

    def observe(self):
        return np.float32([2 * self.is_up - 1])

    def pay(self, action):
        return float(action == self.is_up)


class Panel(Signs):
    """A lever and a dial, each as a choice or an amount. Both must follow the sign."""

    def __init__(self, kind="mixed", masked=False):
        lever = Box(0, 1, ()) if kind == "amounts" else Discrete(3, start=-1)
        dial = MultiBinary(2) if kind == "choices" else Box(2, 6, (2,), np.float64)
        self.action_space = Dict(lever=lever, rest=Tuple([dial]))
        self.kind = kind
        if masked:  # The best lever for an upward sign is then its second best.
            self.action_masks = lambda: {"lever": [1, 1, 0]}

    def pay(self, action):
        lever, (dial,) = action["lever"], action["rest"]
        assert not (hasattr(self, "action_masks") and lever == 1), "an illegal action"
        lever = (lever + 1) / 2 if self.kind != "amounts" else lever
        dial = dial if self.kind == "choices" else (dial - 2) / 4
        misses = abs(lever - self.is_up) + np.abs(dial - [self.is_up, 1 - self.is_up]).mean()
        return float(1 - misses / 2)


class Queue(Signs):
    """Lists jobs. The sign is up if one of them is both urgent and heavy."""

    JOB = Dict(urgent=Discrete(2, start=3), weight=Box(0, 1000, (1,)))

    def __init__(self, stack=False, most=5):
        self.observation_space = Dict(jobs=Sequence(self.JOB, stack=stack), note=Text(9))
        self.stack, self.most = stack, most

    def observe(self):
        kinds = [(3, 900), (4, 100), (3, 100)]
        jobs = [
            kinds[i] for i in self.np_random.integers(3, size=self.np_random.integers(self.most))
        ]
        if self.is_up:
            jobs.insert(self.np_random.integers(len(jobs) + 1), (4, 900))
        if self.stack:
            urgent, weight = np.reshape(jobs, (-1, 2)).T
            return {"jobs": {"urgent": urgent, "weight": np.float32(weight)[:, None]}, "note": "hi"}
        listed = tuple({"urgent": urgent, "weight": np.float32([kg])} for urgent, kg in jobs)
        return {"jobs": listed, "note": "hi"}


class Dispatch(Panel, Queue):
    def __init__(self, kind="mixed", masked=False):
        Panel.__init__(self, kind, masked)
        Queue.__init__(self)


class Network(Signs):
    """Three nodes. The sign is up if the edge leads to the marked one."""

    observation_space = Graph(Box(0, 1, (1,)), Discrete(2))

    def observe(self):
        links = np.array([[0, 1 + self.is_up]])
        return gym.spaces.GraphInstance(np.float32([[0], [0], [1]]), np.array([1]), links)


class Tiles(Signs):
    """A map whose first tile is 2 or 3 by the sign, beside a photo that says nothing."""

    def __init__(self, dtype="uint8"):
        photo = Box(0, 255, (5, 5, 3), np.uint8)
        self.observation_space = Dict(map=Box(0, 255, (5, 5, 2), dtype), photo=photo)

    def observe(self):
        tiles = self.np_random.integers(2, size=(5, 5, 2))
        tiles[0, 0, 0] = 2 + self.is_up
        photo = np.full((5, 5, 3), 200, np.uint8)
        return {"map": tiles.astype(self.observation_space["map"].dtype), "photo": photo}


class Depth(Signs):
    observation_space = Box(0, 2**16 - 1, (2, 3), np.uint16)

    def observe(self):
        return np.full((2, 3), 40_000 + 20_000 * self.is_up, np.uint16)


class Locked(Signs):
    """The third action would pay most, and is never legal."""

    action_space = Discrete(3)

    def action_masks(self):
        assert self.round < ROUNDS, "the game is over"
        return [True, True, False]

    def pay(self, action):
        assert action != 2, "an illegal action"
        return super().pay(action)


class Open(Locked):
    def action_masks(self):
        return [True, True, False]


class Judged(Signs):
    """What it shows and pays comes from a model, with gradients."""

    def observe(self):
        import torch

        return torch.tensor(super().observe(), requires_grad=True) * 1

    def pay(self, action):
        import torch

        return super().pay(action) * torch.ones(1, requires_grad=True)


class Seeded(Signs):
    """Takes its seed when it is made, and none later."""

    def __init__(self, seed=0):
        self.made_with, self.np_random = seed, np.random.default_rng(seed)

    def reset(self, *, seed=None, options=None):
        return super().reset()


def unseeded():
    return Seeded()


class Flawed(Signs):
    def __init__(self, flaw):
        self.flaw = flaw
        if flaw == "dark":
            self.observation_space = Box(0, 255, (5, 5), np.uint8)

    def observe(self):
        sign = super().observe()
        if self.flaw == "dark":
            return np.full((5, 5), 200 + self.is_up, np.uint8)
        return sign * np.float32({"units": 100, "frozen": 0, "tiny": 1e-14}.get(self.flaw, 1))

    def step(self, action):
        observation, reward, ended, *rest = super().step(action)
        return (
            observation,
            reward * (self.flaw != "unpaid"),
            ended and self.flaw != "endless",
            *rest,
        )


class Listening(Signs):
    """Holds a socket, so a second copy cannot be made."""

    def __init__(self, name):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.bind(f"\0{name}")

    def close(self):
        with suppress(OSError):
            self.socket.close()


class Huge(Signs):
    def __init__(self, shape=(600, 600, 3), dtype="uint8", continuous=False):
        self.observation_space = Box(0, 255, tuple(shape), dtype)
        if continuous:
            self.action_space = Box(-1, 1, ())

    def observe(self):
        space = self.observation_space
        return np.full(space.shape, 100 + 100 * self.is_up, space.dtype)


class Catalogue(Signs):
    """Any of the first half of its many actions is right for a downward sign."""

    action_space = Discrete(10_000)

    def pay(self, action):
        return super().pay(action >= 5000)


class Given(Signs):
    def __init__(self, **arguments):
        self.arguments = arguments


def many(num_envs, name, mode="NextStep", **kwargs):
    return SyncVectorEnv([lambda: globals()[name](**kwargs)] * num_envs, autoreset_mode=mode)


class Duo(ParallelEnv):
    """Two agents, each of which plays a copy of its own."""

    metadata = {}  # noqa: RUF012
    possible_agents = ("left", "right")

    def __init__(self, name, **kwargs):
        self.envs = {agent: globals()[name](**kwargs) for agent in self.possible_agents}
        if hasattr(self.envs["left"], "action_masks"):
            self.action_masks = lambda: {a: env.action_masks() for a, env in self.envs.items()}

    def observation_space(self, agent):
        return self.envs[agent].observation_space

    def action_space(self, agent):
        return self.envs[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.envs)
        seeds = {
            agent: None if seed is None else seed + 99 * i for i, agent in enumerate(self.envs)
        }
        return {agent: env.reset(seed=seeds[agent])[0] for agent, env in self.envs.items()}, {}

    def step(self, actions):
        results = [self.envs[agent].step(actions[agent]) for agent in self.agents]
        return tuple(
            dict(zip(self.agents, each, strict=True)) for each in zip(*results, strict=True)
        )
