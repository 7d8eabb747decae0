"""Twin delayed deep deterministic policy gradients (Fujimoto et al. 2018).

Noise is measured in half-widths of the action's range.
"""

import copy
from typing import Annotated, Any

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from repertory.algorithms.interface import (
    Algorithm,
    Batch,
    Buffer,
    Clock,
    Policy,
    Settings,
    Trainer,
    Update,
)
from repertory.config.schema import Config
from repertory.config.types import AnyCase, Fraction, NonNegative, Positive, Size, Whole
from repertory.networks.distributions import ActionScale
from repertory.networks.mlp import MLP
from repertory.networks.optimizer import Adam, Schedule, flatten, scheduled
from repertory.rows import Window
from repertory.spaces import Spaces, is_bounded, summary


class TD3Settings(Settings):
    learning_rate: Positive = 1e-3
    schedule: Annotated[Schedule, AnyCase] = "constant"
    batch_size: Size = 256
    updates_per_step: Positive = 1.0
    updates_per_fetch: Size = 32
    warmup_steps: Whole = 5_000
    exploration_noise: NonNegative = 0.1
    target_noise: NonNegative = 0.2
    target_noise_clip: NonNegative = 0.5
    policy_delay: Size = 2
    tau: Fraction = 0.005
    max_gradient_norm: Positive | None = None


def defaults(spaces: Spaces) -> dict[str, Any]:
    return {
        "steps": 200_000,
        "network": {"hidden": [128, 128], "activation": "relu"},
        "collect": {"streams": 4, "block_length": 64},
        "evaluation": {"every": 5_000},
    }


def objection(spaces: Spaces) -> str | None:
    space = spaces.action
    if not isinstance(space, Box) or space.low.dtype.kind != "f":
        return f"needs continuous actions, but these are {summary(space)}"
    for index in np.flatnonzero(~is_bounded(space)):
        low, high = space.low.flat[index], space.high.flat[index]
        return f"needs bounded actions, but action {index} runs from {low:g} to {high:g}"
    return None


def table(settings: TD3Settings) -> Buffer:
    return Buffer(
        window=Window(length=1),
        windows=settings.batch_size * settings.updates_per_fetch,
        ratio=settings.batch_size * settings.updates_per_step,
        warmup_steps=settings.warmup_steps,
    )


class TD3Policy(Policy):
    def __init__(self, settings: TD3Settings, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        assert isinstance(spaces.action, Box)
        self.noise = settings.exploration_noise
        self.scale = ActionScale(spaces.action)
        self.network = MLP(self.features.size, self.scale.size, config.network)
        self.warming_up = nn.Buffer(torch.tensor(True))

    def explore(self, features: Tensor) -> dict[str, Tensor]:
        if self.warming_up:
            unit = features.new_empty(len(features), self.scale.size).uniform_(-1, 1)
        else:
            unit = self.network(features).tanh()
            unit = unit.add_(torch.randn_like(unit), alpha=self.noise).clamp_(-1, 1)
        return {"action": self.scale.to_env(unit)}

    def exploit(self, features: Tensor) -> Tensor:
        return self.scale.to_env(self.network(features).tanh())


def smoothed(action: Tensor, noise: Tensor, clip: float) -> Tensor:
    """Target policy smoothing (eq. 14)."""
    return (action + noise.clamp(-clip, clip)).clamp_(-1, 1)


def clipped_double_target(reward: Tensor, discount: Tensor, next_q: Tensor) -> Tensor:
    """Eq. 10. `next_q` is [2, B], the rest [B]. `discount` is 0 on a step that terminates."""
    return torch.addcmul(reward, discount, next_q.amin(0))


class TD3Trainer(Trainer):
    def __init__(self, settings: TD3Settings, config: Config, policy: TD3Policy) -> None:
        super().__init__()
        self.settings = settings
        self.policy = policy
        self.critics = MLP(policy.features.size + policy.scale.size, 1, config.network, members=2)
        self.critics.to(policy.warming_up.device)
        self.target_network = copy.deepcopy(policy.network).requires_grad_(False)
        self.target_critics = copy.deepcopy(self.critics).requires_grad_(False)
        self.policy_optimizer = Adam(policy.parameters(), settings.max_gradient_norm)
        self.critic_optimizer = Adam(self.critics.parameters(), settings.max_gradient_norm)
        self._followers = [
            (flatten(self.target_network.parameters()), self.policy_optimizer.flat),
            (flatten(self.target_critics.parameters()), self.critic_optimizer.flat),
        ]

    def update(self, batch: Batch, clock: Clock) -> Update:
        settings = self.settings
        learning_rate = scheduled(settings.learning_rate, settings.schedule, clock.progress)
        features = self.policy.encode(batch)
        action = self.policy.scale.to_unit(batch.action[0])
        columns = (
            features[0],
            torch.cat([features[0], action], dim=1),
            batch.reward[0],
            settings.gamma * ~batch.terminated[1],
            features[1],
            settings.target_noise * torch.randn_like(action),
        )
        metrics = {"learning_rate": torch.tensor(learning_rate)}
        minibatches = zip(
            *(column.chunk(settings.updates_per_fetch) for column in columns), strict=True
        )
        for number, minibatch in enumerate(minibatches, clock.gradient_steps + 1):
            state, state_action, reward, discount, next_state, noise = minibatch

            next_action = self.target_network(next_state).tanh_()
            next_action = smoothed(next_action, noise, settings.target_noise_clip)
            next_q = self.target_critics(torch.cat([next_state, next_action], dim=1)).squeeze(2)
            target = clipped_double_target(reward, discount, next_q)
            q = self.critics(state_action).squeeze(2)
            value_loss = nn.functional.mse_loss(q, target.expand_as(q))
            self.critic_optimizer.minimize(value_loss, learning_rate)
            metrics["value_loss"] = value_loss.detach()

            if number % settings.policy_delay == 0:
                chosen = torch.cat([state, self.policy.network(state).tanh()], dim=1)
                policy_loss = -self.critics.first_member(chosen).mean()
                self.policy_optimizer.minimize(policy_loss, learning_rate)
                metrics["policy_loss"] = policy_loss.detach()
                for follower, leader in self._followers:
                    follower.lerp_(leader, settings.tau)
        self.policy.warming_up.fill_(False)
        return Update(settings.updates_per_fetch, metrics)


ALGORITHM = Algorithm(
    settings=TD3Settings,
    defaults=defaults,
    table=table,
    policy=TD3Policy,
    trainer=TD3Trainer,
    objection=objection,
)
