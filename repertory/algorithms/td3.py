"""Twin delayed deep deterministic policy gradients (Fujimoto et al. 2018).

DDPG, at the end of this file, is the same update with TD3's three additions switched off.
"""

import dataclasses

import torch

import repertory.extend as rx


class TD3Settings(rx.NoiseSettings):
    critics: rx.Size = 2
    """The number of critics. The TD target uses their minimum."""
    target_noise: rx.NonNegative = 0.2
    """Target policy smoothing: the standard deviation of the noise on the target action."""
    target_noise_clip: rx.NonNegative = 0.5
    """The noise on the target action is clipped to plus or minus this."""
    policy_delay: rx.Size = 2
    """Steps of the critics for each step of the policy and of the target networks."""


class TD3Trainer(rx.GradientTrainer):
    settings: TD3Settings

    def __init__(
        self,
        settings: TD3Settings,
        config: rx.Config,
        policy: rx.DeterministicPolicy,
        critics: rx.QCritics,
    ) -> None:
        super().__init__(settings, config, period=settings.policy_delay)
        self.policy, self.critics = policy, critics
        self.target_critics = rx.target_network(critics)
        self.target_network = rx.target_network(policy.network)
        self.policy_optimizer = rx.Adam(policy.network.parameters(), settings.max_gradient_norm)
        # Only the critics' loss trains the torso, which has no target (Yarats et al. 2021).
        self.critic_optimizer = rx.Adam(
            [*critics.parameters(), *policy.torso.parameters()],
            settings.max_gradient_norm,
            weight_decay=settings.critic_weight_decay,
        )

    def fit(self, batch: rx.Batch) -> rx.Update:
        settings, policy, metrics, errors = self.settings, self.policy, {}, []
        rate = self.policy_rate()
        critic_rate = self.scheduled(settings.critic_learning_rate or settings.learning_rate)
        for step, part in enumerate(rx.transition_minibatches(batch, settings, policy)):
            features, next_features = part.encode()

            with torch.no_grad():  # Target smoothing (eq. 14), and clipped double Q (eq. 10).
                next_action = self.target_network(next_features).tanh()
                if settings.target_noise:
                    noise = settings.target_noise * torch.randn_like(next_action)
                    noise = noise.clamp(-settings.target_noise_clip, settings.target_noise_clip)
                    next_action = (next_action + noise).clamp(-1, 1)
            backup = self.target_critics.backup(
                next_features, next_action, part.reward, part.discount
            )

            action = policy.scale.to_unit(part.action)
            loss, value = self.critics.loss(features, action, backup, part)
            errors.append(value - backup.target)
            self.critic_optimizer.minimize((part.weight * loss).mean(), critic_rate)

            if self.is_due(step):  # The deterministic policy gradient (eq. 1), and the targets.
                features = features.detach()
                q = self.critics.first_value(features, policy.network(features).tanh())
                policy_loss = -(part.weight * q).mean()
                self.policy_optimizer.minimize(policy_loss, rate)
                metrics["policy_loss"] = policy_loss.detach()
                rx.polyak_update(self.target_critics, self.critics, settings.tau)
                rx.polyak_update(self.target_network, policy.network, settings.tau)

        policy.warming_up.fill_(False)
        metrics |= rx.q_metrics(self.critic_optimizer, rate, part.weight, backup.target, value)
        return rx.Update(len(errors), metrics, rx.window_errors(batch, settings, errors))


ALGORITHM = rx.Algorithm(
    settings=TD3Settings,
    defaults=rx.off_policy_defaults,
    table=rx.replay_buffer,
    spare_factor=4,
    policy=rx.DeterministicPolicy,
    critic=lambda settings, config, policy: rx.QCritics(
        config, policy, settings.critics, config.network.critic_atoms, config.network.dynamics
    ),
    trainer=TD3Trainer,
    objection=rx.needs_bounded_actions,
)


class DDPGSettings(TD3Settings):
    critics: rx.Size = 1
    target_noise: rx.NonNegative = 0.0
    policy_delay: rx.Size = 1


DDPG = dataclasses.replace(ALGORITHM, settings=DDPGSettings)
