"""The policy and the estimates that policy-gradient algorithms share."""

from collections.abc import Mapping
from typing import Any

import torch
from gymnasium.spaces import Box
from torch import Tensor

from repertory.config.schema import Config
from repertory.config.types import NonNegative, Positive
from repertory.experience.rows import Field
from repertory.extend.batch import Batch, Inputs
from repertory.extend.gradient_trainer import StaticTrainer
from repertory.extend.interface import (
    GradientSettings,
    Policy,
    Situation,
    Update,
)
from repertory.networks.distributions import Categorical, Gaussian
from repertory.networks.mlp import MLP
from repertory.networks.optimizer import Adam
from repertory.networks.ranks import averaged
from repertory.spaces.agent import Spaces

LOG_PROB = Field("log_prob", "float32")


class OnPolicySettings(GradientSettings):
    max_gradient_norm: Positive | None = 0.5
    value_weight: NonNegative = 0.5
    entropy_weight: NonNegative = 0.0
    initial_deviation: Positive = 0.6


def on_policy_defaults(spaces: Spaces) -> dict[str, Any]:
    entropy_weight = 0.0 if isinstance(spaces.action, Box) else 0.01
    return {
        "algo": {"schedule": "linear", "entropy_weight": entropy_weight},
        "normalize": {"observations": True, "rewards": True},
    }


class StochasticPolicy(Policy):
    """A Gaussian over a Box, and else categorical. It remembers each action's LOG_PROB."""

    def __init__(self, settings: OnPolicySettings, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        self.distribution = (
            Gaussian(spaces.action, settings.initial_deviation)
            if isinstance(spaces.action, Box)
            else Categorical(spaces.action)
        )
        self.network = MLP(self.torso.size, self.distribution.size, config.network)
        self.network.orthogonal_(output_gain=0.01)

    def explore(self, situation: Situation) -> dict[str, Tensor]:
        output = self.network(situation.features)
        action, log_prob = self.distribution.sample(output, situation.mask)
        return {"action": action, "log_prob": log_prob}

    def exploit(self, situation: Situation) -> Tensor:
        return self.distribution.mode(self.network(situation.features), situation.mask)

    def log_prob_and_entropy(
        self, features: Tensor, mask: Tensor | None, action: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self.distribution.log_prob_and_entropy(self.network(features), mask, action)


class ActorCritic(StaticTrainer):
    """A policy and a critic of states, on one torso and under one optimiser."""

    def __init__(
        self, settings: OnPolicySettings, config: Config, policy: StochasticPolicy
    ) -> None:
        super().__init__(settings, config)
        # As on the actors, or dropout in a user's module would pass for a change of policy.
        self.policy = policy.eval()
        self.critic = MLP(self.critic_inputs(config), 1, config.network).orthogonal_(
            output_gain=1.0
        )
        self.optimizer = Adam(self.parameters(), settings.max_gradient_norm, epsilon=1e-5)

    def critic_inputs(self, config: Config) -> int:
        return self.policy.torso.size

    def value(self, features: Tensor, inputs: Inputs) -> Tensor:
        """[rows * windows], from what the policy made of these inputs."""
        return self.critic.forward(features).squeeze(1)

    def assess(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Values, [T + 1, B], and the actions' log-probabilities and the entropy, [T, B]."""
        features = self.policy.encode(batch.inputs)
        value = self.value(features, batch.inputs).view_as(batch.reward)
        log_prob, entropy = self.policy.log_prob_and_entropy(
            features, batch.inputs.flat_mask, batch.action.flatten(0, 1)
        )
        return value, log_prob.view_as(value)[:-1], entropy.reshape_as(value)[:-1]

    def descend(
        self,
        settings: OnPolicySettings,
        by_row: Mapping[str, Tensor],
        target: Tensor,
        weight: Tensor,
    ) -> Update:
        """One step on each row's `policy_loss`, its `value`'s squared error and its `entropy`."""
        loss = (
            by_row["policy_loss"]
            + settings.value_weight * (by_row["value"] - target).square()
            - settings.entropy_weight * by_row["entropy"]
        )
        learning_rate = settings.learning_rate * self.learning_rate_scale
        self.optimizer.minimize((weight * loss).mean(), learning_rate)
        return Update(1, self.diagnostics(by_row, target, weight, learning_rate))

    @torch.no_grad()
    def diagnostics(
        self, by_row: Mapping[str, Tensor], target: Tensor, weight: Tensor, learning_rate: Tensor
    ) -> dict[str, Tensor]:
        """`by_row` must have the critic's `value`. The others are averaged."""
        error, weight = target - by_row["value"], weight / weight.mean().clamp(min=1e-8)
        metrics = {name: (weight * values).mean() for name, values in by_row.items()}
        return metrics | {
            "value_loss": (weight * error.square()).mean(),
            "explained_variance": 1 - variance(error, weight) / (variance(target, weight) + 1e-8),
            "gradient_norm": self.optimizer.gradient_norm,
            "learning_rate": learning_rate,
        }


def backward_sums_(values: Tensor, decay: Tensor) -> Tensor:
    """values[t] += decay[t] * values[t + 1], from the last row to the first, in place."""
    rows, carried = values.unbind(), decay.unbind()
    for t in reversed(range(len(rows) - 1)):
        rows[t].addcmul_(carried[t], rows[t + 1])
    return values


def advantages(reward: Tensor, discount: Tensor, value: Tensor, trace: Tensor) -> Tensor:
    """Generalised advantage estimates (Schulman et al. 2016, eq. 16).

    `value` is [T + 1, B], the rest [T, B]. `discount` is 0 on a step that terminates. `trace` is
    how much of a row's advantage reaches the step before it: lambda, perhaps times a truncated
    importance weight, and 0 on a row that is no step.
    """
    return backward_sums_(reward + discount * value[1:] - value[:-1], discount[:-1] * trace[1:])


def step_weights(is_step: Tensor) -> Tensor:
    """Rows that are no steps stay in with weight 0, so that shapes never change. The mean is 1."""
    return is_step * (is_step.numel() / averaged(is_step.sum()).clamp(min=1e-3))


def mean(values: Tensor, weight: Tensor) -> Tensor:
    """Over all learners' rows, under weights whose mean is 1."""
    return averaged((weight * values).mean())


def variance(values: Tensor, weight: Tensor) -> Tensor:
    return mean(mean(values, weight).sub(values).square(), weight)


def standardized(values: Tensor, weight: Tensor) -> Tensor:
    """Zero mean and unit deviation, under weights whose mean is 1."""
    return (values - mean(values, weight)) / (variance(values, weight).sqrt() + 1e-8)
