"""Vector environments that take and give torch tensors, and insist on them."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AutoresetMode, VectorEnv


class Ramp(VectorEnv):
    """Copy i counts to 2 + i, in a tensor that it reuses. Even copies terminate, and odd ones
    reach a time limit. The reward is the action, and comes with a gradient."""

    def __init__(self, num_envs, mode="NextStep", device="cpu", dtype="float32", fails_at=None):
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode(mode)}
        self.single_observation_space = Dict(policy=Box(0, 99, (1,)))
        self.single_action_space = Discrete(3)
        self.count = torch.zeros(num_envs, 1, device=device, dtype=getattr(torch, dtype))
        self.index = torch.arange(num_envs, device=device)
        self.gain = torch.ones((), device=device, requires_grad=True)
        self.mode, self.fails_at, self.steps = mode, fails_at, 0

    def reset(self, *, seed=None, options=None):
        everyone = torch.ones_like(self.index, dtype=torch.bool)
        self.count.masked_fill_((options or {}).get("reset_mask", everyone)[:, None], 0)
        self.ended = ~everyone
        return {"policy": self.count}, {"action_mask": self.mask()}

    def mask(self):
        return torch.arange(3, device=self.count.device) != self.count % 3

    def step(self, actions):
        assert (actions.device, actions.dtype) == (self.count.device, torch.int64)
        self.steps += 1
        self.count += 1
        if self.mode == "NextStep":
            self.count[self.ended] = 0
        self.ended = self.count[:, 0] == 2 + self.index
        info = {"index": self.index, "log": {"gain": self.gain * 7}}
        if self.mode == "SameStep":
            info["final_obs"] = {"policy": self.count.clone()}
            self.count[self.ended] = 0
        reward = actions * self.gain * (np.nan if self.steps == self.fails_at else 1)
        terminated, truncated = (self.ended & (self.index % 2 == odd) for odd in (0, 1))
        info["action_mask"] = self.mask()
        return {"policy": self.count}, reward, terminated, truncated, info


class Reach(gym.Env):
    """Shaped like Isaac Lab's: no VectorEnv, no declared autoreset, and no last observation.

    Each of an episode's four steps pays 1 for an action that equals the target shown.
    """

    is_vector_env = True

    def __init__(self, num_envs, device="cpu"):
        self.metadata = {}  # Gymnasium 1.2's SyncVectorEnv writes its mode into the base class's.
        self.num_envs = num_envs
        self.single_observation_space = Dict(target=Box(-1, 1, (1,)), age=Box(0, 4, (1,)))
        self.single_action_space = Box(-1, 1, (1,))
        self.generator = torch.Generator(device)
        self.target, self.age = torch.zeros(2, num_envs, 1, device=device)

    def reset(self, *, seed=None, options=None):
        self.generator.manual_seed(seed)
        self.age.zero_()
        return self.observe(), {}

    def observe(self):
        return {"target": self.target.uniform_(-1, 1, generator=self.generator), "age": self.age}

    def step(self, actions):
        assert (actions.device, actions.dtype) == (self.age.device, torch.float32)
        reward = 1 - torch.abs(actions - self.target)[:, 0]
        is_over = self.age.add_(1)[:, 0] == 4
        self.age[is_over] = 0
        return self.observe(), reward, torch.zeros_like(is_over), is_over, {"log": {"level": 3}}


def wrapped_reach(num_envs):
    """As `gymnasium.make` gives it."""
    return gym.wrappers.OrderEnforcing(Reach(num_envs))


def sizeless_reach():
    env = Reach(2)
    del env.num_envs
    return env
