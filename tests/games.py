"""Tiny games whose optima can be worked out by hand."""

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from pettingzoo import AECEnv, ParallelEnv


def one_hot(index, size):
    return np.eye(size, dtype=np.float32)[index]


class Game(ParallelEnv):
    """Subclasses give `spaces`, `begin`, `see` and `pay`. All agents play `length` steps."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}
    length = 1

    def __init__(self, spaces, render_mode=None):
        self.spaces, self.possible_agents = spaces, list(spaces)
        self.render_mode = render_mode
        self.rng = np.random.default_rng()

    def observation_space(self, agent):
        return self.spaces[agent][0]

    def action_space(self, agent):
        return self.spaces[agent][1]

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents, self.time = list(self.possible_agents), 0
        self.begin()
        return {agent: self.see(agent) for agent in self.agents}, {}

    def step(self, actions):
        assert list(actions) == self.agents
        assert all(self.action_space(agent).contains(actions[agent]) for agent in actions)
        rewards = self.pay(actions)
        self.time += 1
        ended = dict.fromkeys(actions, self.time == self.length)
        self.agents = [] if self.time == self.length else self.agents
        return {a: self.see(a) for a in actions}, rewards, ended, dict.fromkeys(actions, False), {}

    def render(self):
        return np.full((16, 16, 3), 50 * self.time, np.uint8)


class Dials(Game):
    """Each agent is paid 1 for the action that it is shown. With `unequal`, `right` has more.

    Random play earns at most a half.
    """

    def __init__(self, actions="discrete", unequal=False, pixels=False, render_mode=None):
        self.kind, self.pixels = actions, pixels
        self.sizes = {"left": 2, "right": 2 + unequal}
        spaces = {
            agent: (
                Box(0, 255, (6, 6, 1), np.uint8) if pixels else Box(0, 1, (n,)),
                {
                    "discrete": Discrete(n, start=-1),
                    "multi": MultiDiscrete([n] * n),
                    "binary": MultiBinary(n),
                    "box": Box(1, 1 + n, (n,)),
                }[actions],
            )
            for agent, n in self.sizes.items()
        }
        super().__init__(spaces, render_mode)

    def begin(self):
        self.goals = {agent: self.rng.integers(n) for agent, n in self.sizes.items()}

    def see(self, agent):
        if self.pixels:
            return np.full((6, 6, 1), 255 * self.goals[agent], np.uint8)
        return one_hot(self.goals[agent], self.sizes[agent])

    def pay(self, actions):
        return {agent: float(self.is_right(agent, action)) for agent, action in actions.items()}

    def is_right(self, agent, action):
        goal, n = self.goals[agent], self.sizes[agent]
        if self.kind == "box":
            return 1 - np.abs((action - 1) / n - one_hot(goal, n)).mean()
        if self.kind == "discrete":
            return action + 1 == goal
        wanted = (goal + np.arange(n)) % n if self.kind == "multi" else one_hot(goal, n)
        return np.mean(action == wanted)


class Signal(Game):
    """Only the speaker sees the goal, and only the listener can pick it. Silence earns a half."""

    length = 2

    def __init__(self, state=False):
        super().__init__(
            {"speaker": (Discrete(2), Discrete(4)), "listener": (Box(0, 1, (4,)), Discrete(2))}
        )
        if state:
            self.state_space = Box(0, 1, (7,))

    def begin(self):
        self.goal, self.heard = self.rng.integers(2), np.zeros(4, np.float32)

    def see(self, agent):
        return self.goal if agent == "speaker" else self.heard

    def state(self):
        return np.concatenate([one_hot(self.goal, 2), self.heard, [self.time / 2]], dtype="f4")

    def pay(self, actions):
        self.heard = one_hot(actions["speaker"], 4)
        return dict.fromkeys(actions, float(self.time == 1 and actions["listener"] == self.goal))


class Twins(Game):
    """They see the same, and are paid 1 for acting differently."""

    def __init__(self):
        super().__init__({f"twin_{i}": (Box(0, 1, (1,)), Discrete(2)) for i in range(2)})

    def begin(self):
        pass

    def see(self, agent):
        return np.ones(1, np.float32)

    def pay(self, actions):
        return dict.fromkeys(actions, float(len(set(actions.values())) == 2))


class LongTwins(Twins):
    length = 20


class Gift(Twins):
    """Action 1 costs its agent 1, and pays the other 3."""

    def pay(self, actions):
        first, second = actions.values()
        return {"twin_0": 3.0 * second - first, "twin_1": 3.0 * first - second}


class Duel(Twins):
    """The higher action wins 1 from the lower."""

    def pay(self, actions):
        first, second = actions.values()
        return {"twin_0": float(first - second), "twin_1": float(second - first)}


class Cues(Game):
    """Each is shown its own cue at the first step, and paid 1 for repeating it at the third."""

    length = 3

    def __init__(self):
        super().__init__({name: (Box(-1, 1, (2,)), Discrete(2)) for name in ("one", "two")})

    def begin(self):
        self.cues = {agent: self.rng.integers(2) for agent in self.agents}

    def see(self, agent):
        return np.array([(2 * self.cues[agent] - 1) * (not self.time), self.time / 3], np.float32)

    def pay(self, actions):
        return {a: float(self.time == 2 and actions[a] == self.cues[a]) for a in actions}


SHIFTS = {"stays": range(7), "dies": range(4), "joins": range(4, 7), "pauses": [0, 1, 4, 6]}
"""The times at which each agent acts. The game ends by its time limit at 7, in its eighth row."""


class Shifts(ParallelEnv):
    """Agents see the time and a bit. They are paid 1 for copying the bit, when next they are seen.

    With `marked`, the pay is instead 100 times the agent's number, plus the time of the action.
    """

    metadata = {}
    possible_agents = list(SHIFTS)

    def __init__(self, marked=False, fails_at=None):
        self.marked, self.fails_at = marked, fails_at
        self.rng = np.random.default_rng()

    def observation_space(self, agent):
        return Box(-1, 7, (2,))

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.time, self.owed = 0, {}
        return self.show([]), {}

    def show(self, ended):
        self.agents = [agent for agent, times in SHIFTS.items() if self.time in times]
        self.bits = {agent: self.rng.integers(2) for agent in self.agents + ended}
        return {a: np.array([self.time, 2 * bit - 1], np.float32) for a, bit in self.bits.items()}

    def step(self, actions):
        assert list(actions) == self.agents
        for agent, action in actions.items():
            mark = 100 * (1 + self.possible_agents.index(agent)) + self.time
            self.owed[agent] = mark if self.marked else float(action == self.bits[agent])
        self.time += 1
        terminated = {"dies": True} if self.time == 4 else {}
        truncated = dict.fromkeys(self.owed, True) if self.time == 7 else {}
        observations = self.show([*terminated, *truncated])
        if self.time == self.fails_at and self.rng.random() < 0.3:
            observations["stays"][1] = np.nan
        rewards = {agent: self.owed.pop(agent) for agent in observations if agent in self.owed}
        return observations, rewards, terminated, truncated, {}


class ListedShifts:
    """The same, written by hand with lists."""

    def __init__(self, marked=False):
        self.inner = Shifts(marked)
        self.observation_space = [Box(-1, 7, (2,))] * 4
        self.action_space = [Discrete(2)] * 4

    def reset(self, seed=None):
        return self.listed(self.inner.reset(seed)[0])

    def step(self, actions):
        given = {a: action for a, action in zip(SHIFTS, actions, strict=True) if action is not None}
        observations, rewards, terminated, truncated, _ = self.inner.step(given)
        ends = [{a: a in flags for a in observations} for flags in (terminated, truncated)]
        return *map(self.listed, (observations, rewards, *ends)), {"time": self.inner.time}

    def listed(self, values):
        return [values.get(agent) for agent in SHIFTS]


class Nim(AECEnv):
    """Take one stone or two, and win by taking the last. From 4, 5, 7 or 8, the first can win."""

    metadata = {}
    possible_agents = ["player_1", "player_2"]

    def __init__(self, masks_in_info=False):
        self.masks_in_info, self.rng = masks_in_info, np.random.default_rng()

    def observation_space(self, agent):
        stones = Discrete(9)
        return stones if self.masks_in_info else Dict(stones=stones, action_mask=MultiBinary(2))

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.stones, self.agents = self.rng.choice([4, 5, 7, 8]), list(self.possible_agents)
        self.agent_selection = self.agents[0]
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.inform()

    def inform(self):
        self.mask = np.array([self.stones >= 1, self.stones >= 2], np.int8)
        self.infos = {
            a: {"action_mask": self.mask} if self.masks_in_info else {} for a in self.agents
        }

    def observe(self, agent):
        return (
            self.stones if self.masks_in_info else {"stones": self.stones, "action_mask": self.mask}
        )

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            self._was_dead_step(action)
            return
        assert self.mask[action]
        self.stones -= 1 + action
        self.agent_selection = other = self.agents[1 - self.agents.index(mover)]
        if not self.stones:
            self.rewards = {mover: 1, other: -1}
            self.terminations = dict.fromkeys(self.agents, True)
        self._accumulate_rewards()
        self.inform()


class Lingering(Twins):
    """It leaves those that have ended in `agents`."""

    def step(self, actions):
        result = super().step(actions)
        self.agents = list(self.possible_agents)
        return result


class Pair:
    """Two agents in arrays, with one `done` for both."""

    observation_space = [Box(0, 1, (2,))] * 2
    action_space = [Discrete(2)] * 2

    def reset(self):
        return np.zeros((2, 2)), {}

    def step(self, actions):
        return np.ones((2, 2)), np.ones(2), True, {}
