"""Twin delayed deep deterministic policy gradients (Fujimoto et al. 2018)."""

import copy
from typing import Annotated, Literal

import torch
from torch import Tensor

from repertory.config.schema import Config
from repertory.config.types import AnyCase, Fraction, NonNegative, Size
from repertory.extend.batch import Batch
from repertory.extend.gradient_trainer import Due, every
from repertory.extend.interface import Algorithm, Clock, Situation, Update
from repertory.extend.policies import (
    BoundedPolicy,
    ContinuousSettings,
    QActorCritic,
    objection,
)
from repertory.extend.settings import buffer, off_policy_defaults
from repertory.extend.transitions import (
    diagnostics,
    window_errors,
)
from repertory.networks.mlp import MLP
from repertory.networks.optimizer import flatten
from repertory.spaces.agent import Spaces


class NoiseSettings(ContinuousSettings):
    noise: Annotated[Literal["gaussian", "ornstein-uhlenbeck"], AnyCase] = "gaussian"
    exploration_noise: NonNegative = 0.1
    noise_reversion: Fraction = 0.15


class TD3Settings(NoiseSettings):
    critics: Size = 2
    target_noise: NonNegative = 0.2
    target_noise_clip: NonNegative = 0.5
    policy_delay: Size = 2


class DeterministicPolicy(BoundedPolicy):
    def __init__(self, settings: NoiseSettings, config: Config, spaces: Spaces) -> None:
        super().__init__(settings, config, spaces)
        self.settings = settings
        self.network = MLP(self.torso.size, self.scale.size, config.network)
        if settings.noise == "ornstein-uhlenbeck":
            self.scratch_size += self.scale.size

    def noisy(self, situation: Situation) -> Tensor:
        unit = self.network.forward(situation.features).tanh()
        noise = torch.randn_like(unit)
        if self.settings.noise == "ornstein-uhlenbeck":
            drift = situation.scratch[:, : self.scale.size]
            noise = drift.mul_(1 - self.settings.noise_reversion).add_(noise)
        return unit.add_(noise, alpha=self.settings.exploration_noise).clamp_(-1, 1)

    def exploit(self, situation: Situation) -> Tensor:
        return self.scale.to_env(self.network(situation.features).tanh())


def smoothed(action: Tensor, deviation: float, clip: float) -> Tensor:
    """Target policy smoothing (eq. 14)."""
    if not deviation:
        return action
    return (
        torch.empty_like(action)
        .normal_(0, deviation)
        .clamp_(-clip, clip)
        .add_(action)
        .clamp_(-1, 1)
    )


class TD3Trainer(QActorCritic):
    def __init__(self, settings: TD3Settings, config: Config, policy: DeterministicPolicy) -> None:
        super().__init__(settings, config, policy, settings.critics)
        self.settings = settings
        self.target_network = copy.deepcopy(policy.network).requires_grad_(False)
        slow = flatten(self.target_network.parameters())
        self._followers.append((slow, self.policy_optimizer.flat))

    def due(self, clock: Clock) -> Due:
        return every(self.settings.policy_delay, clock, self.settings.updates_per_fetch)

    def fit(self, batch: Batch, due: Due) -> Update:
        settings, policy = self.settings, self.policy
        policy_rate, critic_rate = settings.learning_rates(self.learning_rate_scale)
        metrics, errors = {}, []
        for number, part in enumerate(self.minibatches(batch, settings)):
            features, next_features = part.states.encode()

            next_action = self.target_network(next_features).tanh_()
            next_action = smoothed(next_action, settings.target_noise, settings.target_noise_clip)
            next_value = self.next_value(next_features, next_action)
            target = torch.addcmul(part.reward, part.discount, next_value)
            errors.append(self.fit_critics(part, features, target, critic_rate))

            if number in due:
                features = features.detach()
                chosen = torch.cat([features, policy.network(features).tanh()], dim=1)
                policy_loss = -(part.weight * self.critics.first_member(chosen).squeeze(1)).mean()
                self.policy_optimizer.minimize(policy_loss, policy_rate)
                metrics["policy_loss"] = policy_loss.detach()
                self.follow(settings.tau)
        policy.warming_up.fill_(False)
        metrics |= diagnostics(part, target, errors[-1], self.critic_optimizer, policy_rate)
        return Update(len(errors), metrics, window_errors(batch, settings, errors))


ALGORITHM = Algorithm(
    settings=TD3Settings,
    defaults=off_policy_defaults,
    table=buffer,
    policy=DeterministicPolicy,
    trainer=TD3Trainer,
    objection=objection,
)
