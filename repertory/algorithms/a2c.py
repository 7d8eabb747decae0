"""Advantage actor-critic: the synchronous form of A3C (Mnih et al. 2016).

Every stream takes a few steps, and then the learner takes one. Nothing corrects for old weights, so
actors and learner take turns. IMPALA is the form in which they need not.
"""

from typing import Any

import torch

from repertory.extend import (
    Adam,
    Algorithm,
    Batch,
    Config,
    Fraction,
    GradientTrainer,
    OnPolicySettings,
    Positive,
    Queue,
    Spaces,
    StochasticPolicy,
    Update,
    ValueCritic,
    advantages,
    on_policy_defaults,
    rollout_metrics,
    standardized,
    step_weights,
)


class A2CSettings(OnPolicySettings):
    learning_rate: Positive = 2e-3
    gae_lambda: Fraction = 1.0  # With 1, the paper's n-step returns.
    normalize_advantages: bool = False


def defaults(config: Config, spaces: Spaces) -> dict[str, Any]:
    return {"collect": {"block_length": 8}, **on_policy_defaults(config, spaces)}


class A2CTrainer(GradientTrainer):
    settings: A2CSettings

    def __init__(
        self, settings: A2CSettings, config: Config, policy: StochasticPolicy, critic: ValueCritic
    ) -> None:
        super().__init__(settings, config)
        # In eval mode, as on the actors, or dropout would pass for a change of policy.
        self.policy, self.critic = policy.eval(), critic
        self.optimizer = Adam(self.parameters(), settings.max_gradient_norm, epsilon=1e-5)

    def fit(self, batch: Batch) -> Update:
        settings, weight = self.settings, step_weights(batch.is_step[:-1])
        features = self.policy.encode(batch.inputs)
        value = self.critic.value(features, batch.inputs)
        log_prob, entropy = self.policy.log_prob_and_entropy(features, batch.inputs, batch.action)

        with torch.no_grad():  # The batch's last row is only bootstrapped from.
            discount = settings.gamma * ~batch.terminated[1:]
            trace = settings.gae_lambda * batch.is_step[:-1]
            advantage = advantages(batch.reward[:-1], discount, value, trace)
            target = value[:-1] + advantage
            if settings.normalize_advantages:
                advantage = standardized(advantage, weight)

        # Algorithm S3, with the entropy bonus of section 4, for each row.
        policy_loss, value, entropy = -advantage * log_prob[:-1], value[:-1], entropy[:-1]
        loss = policy_loss + settings.value_weight * (value - target).square()
        loss = loss - settings.entropy_weight * entropy
        rate = self.scheduled(settings.learning_rate)
        self.optimizer.minimize((weight * loss).mean(), rate)

        by_row = {"policy_loss": policy_loss, "value": value, "entropy": entropy}
        return Update(1, rollout_metrics(self.optimizer, rate, weight, target, **by_row))


ALGORITHM = Algorithm(
    settings=A2CSettings,
    defaults=defaults,
    table=lambda settings, config: Queue(max_lag=0),
    policy=StochasticPolicy,
    critic=lambda settings, config, policy: ValueCritic(config, policy),
    trainer=A2CTrainer,
)
