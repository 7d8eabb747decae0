"""Games whose only reward is too rare to be found by chance."""

from gymnasium.spaces import Discrete
from pettingzoo import AECEnv, ParallelEnv

CODE = (2, 0, 3, 1, 1, 3, 0, 2, 3, 1)


class _TwoLocksmiths:
    metadata = {}  # noqa: RUF012
    possible_agents = ["left", "right"]  # noqa: RUF012

    def observation_space(self, agent):
        return Discrete(len(CODE) + 1)

    def action_space(self, agent):
        return Discrete(4)


class Locks(_TwoLocksmiths, ParallelEnv):
    """Each has a lock, which the whole code opens for a reward of 1. A wrong digit puts it out."""

    def reset(self, seed=None, options=None):
        self.agents, self.t = list(self.possible_agents), 0
        return dict.fromkeys(self.agents, 0), {agent: {} for agent in self.agents}

    def step(self, actions):
        is_right = {agent: action == CODE[self.t] for agent, action in actions.items()}
        seen = {agent: self.t + int(right) for agent, right in is_right.items()}
        rewards = {agent: float(place == len(CODE)) for agent, place in seen.items()}
        ends = {agent: bool(rewards[agent] or not is_right[agent]) for agent in actions}
        self.agents, self.t = [agent for agent in actions if not ends[agent]], self.t + 1
        return seen, rewards, ends, dict.fromkeys(actions, False), {agent: {} for agent in actions}


class Relay(_TwoLocksmiths, AECEnv):
    """They enter one code's digits in turn, and both get 1 if it opens."""

    def reset(self, seed=None, options=None):
        self.agents, self.t = list(self.possible_agents), 0
        self.agent_selection = self.agents[0]
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0.0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "ab")
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        return self.t

    def step(self, action):
        if self.terminations[self.agent_selection]:
            self._was_dead_step(action)
            return
        is_right = action == CODE[self.t]
        self.t += int(is_right)
        self.rewards = dict.fromkeys(self.agents, float(self.t == len(CODE)))
        self.terminations = dict.fromkeys(self.agents, self.t == len(CODE) or not is_right)
        self.agent_selection = self.agents[self.t % 2]
        self._accumulate_rewards()
