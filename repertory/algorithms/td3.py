"""Twin delayed deep deterministic policy gradients (Fujimoto et al. 2018)."""

import torch

from repertory.extend import (
    Adam,
    Algorithm,
    Batch,
    Config,
    DeterministicPolicy,
    GradientTrainer,
    NoiseSettings,
    NonNegative,
    QCritics,
    Size,
    Update,
    needs_bounded_actions,
    off_policy_defaults,
    polyak_update,
    q_metrics,
    replay_buffer,
    target_network,
    transition_minibatches,
    window_errors,
)


class TD3Settings(NoiseSettings):
    critics: Size = 2  # The lowest of them makes the target.
    target_noise: NonNegative = 0.2
    target_noise_clip: NonNegative = 0.5
    policy_delay: Size = 2  # Critic steps for each step of the policy and the targets.


class TD3Trainer(GradientTrainer):
    settings: TD3Settings

    def __init__(
        self, settings: TD3Settings, config: Config, policy: DeterministicPolicy, critics: QCritics
    ) -> None:
        super().__init__(settings, config, period=settings.policy_delay)
        self.policy, self.critics = policy, critics
        self.target_critics = target_network(critics)
        self.target_network = target_network(policy.network)
        self.policy_optimizer = Adam(policy.network.parameters(), settings.max_gradient_norm)
        # Only the critics' loss trains the torso, which has no target (Yarats et al. 2021).
        self.critic_optimizer = Adam(
            [*critics.parameters(), *policy.torso.parameters()],
            settings.max_gradient_norm,
            weight_decay=settings.critic_weight_decay,
        )

    def fit(self, batch: Batch) -> Update:
        settings, policy, metrics, errors = self.settings, self.policy, {}, []
        rate = self.scheduled(settings.learning_rate)
        critic_rate = self.scheduled(settings.critic_learning_rate or settings.learning_rate)
        for step, part in enumerate(transition_minibatches(batch, settings, policy)):
            features, next_features = part.encode()

            with torch.no_grad():  # Target smoothing (eq. 14), and clipped double Q (eq. 10).
                next_action = self.target_network(next_features).tanh()
                if settings.target_noise:
                    noise = settings.target_noise * torch.randn_like(next_action)
                    noise = noise.clamp(-settings.target_noise_clip, settings.target_noise_clip)
                    next_action = (next_action + noise).clamp(-1, 1)
                next_value = self.target_critics.values(next_features, next_action).amin(0)
                target = part.reward + part.discount * next_value

            value = self.critics.values(features, policy.scale.to_unit(part.action))
            errors.append(error := value - target)
            self.critic_optimizer.minimize((part.weight * error.square()).mean(), critic_rate)

            if self.is_due(step):  # The deterministic policy gradient (eq. 1), and the targets.
                features = features.detach()
                q = self.critics.first_value(features, policy.network(features).tanh())
                self.policy_optimizer.minimize(policy_loss := -(part.weight * q).mean(), rate)
                metrics["policy_loss"] = policy_loss.detach()
                polyak_update(self.target_critics, self.critics, settings.tau)
                polyak_update(self.target_network, policy.network, settings.tau)

        policy.warming_up.fill_(False)
        metrics |= q_metrics(self.critic_optimizer, rate, part.weight, target, value)
        return Update(len(errors), metrics, window_errors(batch, settings, errors))


ALGORITHM = Algorithm(
    settings=TD3Settings,
    defaults=off_policy_defaults,
    table=replay_buffer,
    policy=DeterministicPolicy,
    critic=lambda settings, config, policy: QCritics(config, policy, settings.critics),
    trainer=TD3Trainer,
    objection=needs_bounded_actions,
)
