"""Proximal policy optimisation (Schulman et al. 2017), corrected for policy lag.

Actors collect the next batch while the learner trains on this one, so a batch comes from a
behaviour policy that is a little old. Following Hilton et al. 2021 (arXiv 2110.00641), the ratio
is clipped against the policy at the start of the update, and an importance weight makes up the
difference to the behaviour policy. With no lag that weight is 1, and this is ordinary PPO.
"""

import math
from typing import Annotated, Any

import torch
from gymnasium.spaces import Box
from torch import Tensor

from repertory.algorithms.interface import (
    Algorithm,
    Batch,
    Clock,
    Policy,
    Queue,
    Settings,
    Trainer,
    Update,
)
from repertory.config.schema import Config
from repertory.config.types import AnyCase, Fraction, NonNegative, Positive, Size, Whole
from repertory.networks.distributions import Categorical, Gaussian
from repertory.networks.mlp import MLP
from repertory.networks.optimizer import Adam, Schedule, scheduled
from repertory.rows import Field
from repertory.spaces import Spaces


class PPOSettings(Settings):
    learning_rate: Positive = 1e-3
    schedule: Annotated[Schedule, AnyCase] = "linear"
    passes: Size = 8
    minibatch_size: Size = 256
    gae_lambda: Fraction = 0.95
    clip_range: Positive = 0.2
    value_weight: NonNegative = 0.5
    entropy_weight: NonNegative = 0.0
    max_gradient_norm: Positive | None = 0.5
    initial_deviation: Positive = 0.6
    max_lag: Whole = 1
    max_importance_weight: Positive = 2.0


def defaults(spaces: Spaces) -> dict[str, Any]:
    return {
        "steps": 1_000_000,
        "algo": {"entropy_weight": 0.0 if isinstance(spaces.action, Box) else 0.01},
        "normalize": {"observations": True, "rewards": True},
    }


class PPOPolicy(Policy):
    def __init__(self, settings: PPOSettings, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        self.distribution = (
            Gaussian(spaces.action, settings.initial_deviation)
            if isinstance(spaces.action, Box)
            else Categorical(spaces.action)
        )
        self.network = MLP(self.features.size, self.distribution.size, config.network)
        self.network.orthogonal_(output_gain=0.01)

    def explore(self, features: Tensor) -> dict[str, Tensor]:
        action, log_prob = self.distribution.sample(self.network(features))
        return {"action": action, "log_prob": log_prob}

    def exploit(self, features: Tensor) -> Tensor:
        return self.distribution.mode(self.network(features))

    def log_prob_and_entropy(self, features: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        return self.distribution.log_prob_and_entropy(self.network(features), action)


def advantages(reward: Tensor, discount: Tensor, value: Tensor, trace: Tensor) -> Tensor:
    """Generalised advantage estimates (Schulman et al. 2016, eq. 16).

    `value` is [T + 1, B], the rest [T, B]. `discount` is 0 on a step that terminates. `trace` is
    how much of a row's advantage reaches the step before it: lambda times the truncated
    importance weight of V-trace (Espeholt et al. 2018), and 0 on a row that is no step.
    """
    advantage = reward + discount * value[1:] - value[:-1]
    rows, carried = advantage.unbind(), (discount[:-1] * trace[1:]).unbind()
    for t in reversed(range(len(carried))):
        rows[t].addcmul_(carried[t], rows[t + 1])
    return advantage


def clipped_objective(ratio: Tensor, advantage: Tensor, clip_range: float) -> Tensor:
    """Schulman et al. 2017, eq. 7, for each row."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip_range, 1 + clip_range) * advantage)


def standardized(values: Tensor, weight: Tensor) -> Tensor:
    """Zero mean and unit deviation, under weights whose mean is 1."""
    centered = values - (weight * values).mean()
    return centered / ((weight * centered.square()).mean().sqrt() + 1e-8)


class PPOTrainer(Trainer):
    def __init__(self, settings: PPOSettings, config: Config, policy: PPOPolicy) -> None:
        super().__init__()
        self.settings = settings
        self.policy = policy
        self.critic = MLP(policy.features.size, 1, config.network).orthogonal_(output_gain=1.0)
        self.critic.to(next(policy.parameters()).device)
        self.optimizer = Adam(self.parameters(), settings.max_gradient_norm, epsilon=1e-5)

    def update(self, batch: Batch, clock: Clock) -> Update:
        settings = self.settings
        learning_rate = scheduled(settings.learning_rate, settings.schedule, clock.progress)
        columns = self._prepare(batch)
        rows = len(columns[0])
        minibatches = math.ceil(rows / settings.minibatch_size)
        for _ in range(settings.passes):
            order = torch.randperm(rows, device=batch.reward.device)
            shuffled = [column[order].tensor_split(minibatches) for column in columns]
            for features, action, proximal, advantage, target, weight in zip(
                *shuffled, strict=True
            ):
                log_prob, entropy = self.policy.log_prob_and_entropy(features, action)
                # Padding can hold actions so unlikely that their ratio would overflow.
                log_ratio = (log_prob - proximal).clamp(max=20)
                ratio = log_ratio.exp()
                objective = clipped_objective(ratio, advantage, settings.clip_range)
                error = (self.critic(features).squeeze(1) - target).square()
                loss = (settings.value_weight * error - objective).sub(
                    entropy, alpha=settings.entropy_weight
                )
                self.optimizer.minimize((weight * loss).mean(), learning_rate)
        with torch.no_grad():
            by_row = {
                "policy_loss": -objective,
                "value_loss": error,
                "entropy": entropy,
                "kl": ratio - 1 - log_ratio,
            }
            metrics = {name: (weight * values).mean() for name, values in by_row.items()}
        metrics["learning_rate"] = torch.tensor(learning_rate)
        return Update(settings.passes * minibatches, metrics)

    @torch.no_grad()
    def _prepare(self, batch: Batch) -> tuple[Tensor, ...]:
        """The columns that minibatches are cut from, each [T * B, ...].

        Rows that are no steps stay in with weight 0, so that shapes never change.
        """
        settings = self.settings
        features = self.policy.encode(batch)
        value = self.critic(features.flatten(0, 1)).view_as(batch.reward)
        features, action = features[:-1].flatten(0, 1), batch.action[:-1].flatten(0, 1)
        is_step = batch.is_step[:-1]

        proximal, _ = self.policy.log_prob_and_entropy(features, action)
        importance = (proximal.view_as(is_step) - batch.memory["log_prob"][:-1]).exp()
        importance = torch.where(is_step, importance, 0)
        truncated = importance.clamp(max=1)

        discount = settings.gamma * ~batch.terminated[1:]
        advantage = advantages(batch.reward[:-1], discount, value, settings.gae_lambda * truncated)
        target = value[:-1] + truncated * advantage

        weight = is_step * (is_step.numel() / is_step.sum().clamp(min=1))
        advantage = standardized(advantage, weight)
        advantage *= importance.clamp(max=settings.max_importance_weight)
        return features, action, proximal, advantage.flatten(), target.flatten(), weight.flatten()


ALGORITHM = Algorithm(
    settings=PPOSettings,
    defaults=defaults,
    table=lambda settings: Queue(settings.max_lag),
    policy=PPOPolicy,
    trainer=PPOTrainer,
    memory=(Field("log_prob", "float32"),),
)
