"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018, arXiv 1812.05905)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from repertory.config.schema import Config
from repertory.config.types import Number, Positive
from repertory.extend.batch import Batch
from repertory.extend.gradient_trainer import Due
from repertory.extend.interface import Algorithm, Situation, Update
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
from repertory.networks.optimizer import Adam
from repertory.spaces.agent import Spaces

_LOG_DEVIATIONS = (-20.0, 2.0)


class SACSettings(ContinuousSettings):
    initial_temperature: Positive = 0.2
    target_entropy: Number | None = None


def squashed_sample(mean: Tensor, log_deviation: Tensor) -> tuple[Tensor, Tensor]:
    """tanh of a Gaussian sample, [B, size], and its log-density (eq. 26), [B]."""
    noise = torch.randn_like(mean)
    sample = torch.addcmul(mean, noise, log_deviation.exp())
    # The log of tanh's slope is log 4 - 2u - 2 softplus(-2u), which stays finite where tanh is 1.
    varying = 2 * (sample + F.softplus(-2 * sample)) - log_deviation
    fixed = -0.5 * noise.square() - math.log(4 * math.sqrt(2 * math.pi))
    return sample.tanh(), (varying + fixed).sum(1)


class SACPolicy(BoundedPolicy):
    def __init__(self, settings: SACSettings, config: Config, spaces: Spaces) -> None:
        super().__init__(settings, config, spaces)
        self.network = MLP(self.torso.size, 2 * self.scale.size, config.network)

    def sample(self, features: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_deviation = self.network(features).chunk(2, dim=1)
        return squashed_sample(mean, log_deviation.clamp(*_LOG_DEVIATIONS))

    def noisy(self, situation: Situation) -> Tensor:
        return self.sample(situation.features)[0]

    def exploit(self, situation: Situation) -> Tensor:
        return self.scale.to_env(self.network(situation.features)[:, : self.scale.size].tanh())


class SACTrainer(QActorCritic):
    policy: SACPolicy

    def __init__(self, settings: SACSettings, config: Config, policy: SACPolicy) -> None:
        super().__init__(settings, config, policy, critics=2)
        self.settings = settings
        given = settings.target_entropy
        self._target_entropy = -policy.scale.size if given is None else given
        self.log_temperature = nn.Parameter(torch.tensor(math.log(settings.initial_temperature)))
        self.temperature_optimizer = Adam([self.log_temperature], max_norm=None)

    def fit(self, batch: Batch, due: Due) -> Update:
        settings, policy = self.settings, self.policy
        policy_rate, critic_rate = settings.learning_rates(self.learning_rate_scale)
        errors = []
        for part in self.minibatches(batch, settings):
            features, next_features = part.states.encode()

            with torch.no_grad():  # Eqs. 3 and 5.
                temperature = self.log_temperature.exp()
                next_action, log_prob = policy.sample(next_features)
                next_value = self.next_value(next_features, next_action) - temperature * log_prob
                target = torch.addcmul(part.reward, part.discount, next_value)
            errors.append(self.fit_critics(part, features, target, critic_rate))

            features = features.detach()  # Eq. 9.
            action, log_prob = policy.sample(features)
            value = self.critics(torch.cat([features, action], dim=1)).amin(0).squeeze(1)
            policy_loss = (part.weight * (temperature * log_prob - value)).mean()
            self.policy_optimizer.minimize(policy_loss, policy_rate)

            # The gradient of eq. 18, taken for the logarithm.
            surplus = (part.weight * (-log_prob.detach() - self._target_entropy)).mean()
            self.temperature_optimizer.step(surplus.view(1), policy_rate)
            self.follow(settings.tau)
        policy.warming_up.fill_(False)
        metrics = diagnostics(part, target, errors[-1], self.critic_optimizer, policy_rate) | {
            "policy_loss": policy_loss.detach(),
            "entropy": self._target_entropy + surplus / part.weight.mean(),
            "temperature": temperature,
        }
        return Update(len(errors), metrics, window_errors(batch, settings, errors))


ALGORITHM = Algorithm(
    settings=SACSettings,
    defaults=off_policy_defaults,
    table=buffer,
    policy=SACPolicy,
    trainer=SACTrainer,
    objection=objection,
)
