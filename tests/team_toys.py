"""Games that pay agents who have left, or that end as RLlib's do."""

import numpy as np
from gymnasium.spaces import Box, Discrete


class Raid:
    """Agents see the time. The scout dies at 2 for -1, and the team wins 16 each at 6.

    If the scout `returns`, it is paid 8 at 3, acts again at 4, and is absent at 5.
    """

    possible_agents = ("scout", "rest")
    observation_space, action_space = Box(0, 6, (1,)), Discrete(2)

    def __init__(self, pays_the_dead=True, returns=False):
        self.pays_the_dead, self.returns = pays_the_dead, returns

    def reset(self, seed=None):
        self.time, self.agents = 0, list(self.possible_agents)
        return self.seen_by(self.agents), {}

    def seen_by(self, agents):
        return {agent: np.float32([self.time]) for agent in agents}

    def step(self, actions):
        self.time += 1
        is_there = self.time < 2 or (self.returns and self.time in (4, 6))
        self.agents = ["scout", "rest"] if is_there else ["rest"]
        rewards, ended = {}, {}
        if self.time == 2:
            rewards, ended = {"scout": -1}, {"scout": True}
        if self.time == 3 and self.returns:
            rewards = {"scout": 8}
        if self.time == 6:
            rewards = dict.fromkeys(self.possible_agents if self.pays_the_dead else ["rest"], 16)
            ended = dict.fromkeys(self.agents, True)
        return self.seen_by({*self.agents, *ended}), rewards, ended, {}, {}

    def close(self):
        pass


class Sacrifice(Raid):
    """The team wins only if the scout's last action is 1, which alone costs the scout anything."""

    def step(self, actions):
        if self.time == 1:
            self.is_brave = int(actions["scout"])
        seen, rewards, *rest = super().step(actions)
        return seen, {agent: reward * self.is_brave for agent, reward in rewards.items()}, *rest


class Duet:
    """Two steps for two, whose end only `__all__` tells of."""

    possible_agents = agents = ("high", "low")
    observation_space, action_space = Box(0, 2, (1,)), Discrete(2)

    def __init__(self, ending="terminated", payee="low"):
        self.ending, self.payee = ending, payee

    def reset(self, seed=None):
        self.time = 0
        return dict.fromkeys(self.agents, np.float32([0])), {}

    def step(self, actions):
        self.time += 1
        seen, rewards = dict.fromkeys(self.agents, np.float32([self.time])), {self.payee: 1}
        over, never = {"__all__": self.time == 2}, {"__all__": False}
        if self.ending == "done":
            return seen, rewards, over, {"low": {"TimeLimit.truncated": self.time == 2}}
        return seen, rewards, *((over, never) if self.ending == "terminated" else (never, over)), {}

    def close(self):
        pass
