"""Behaviour cloning (Pomerleau 1988): the policy that makes the logged actions most likely."""

import repertory.extend as rx


class BCSettings(rx.OffPolicySettings):
    initial_deviation: rx.Positive = 0.6


class BCTrainer(rx.GradientTrainer):
    settings: BCSettings

    def __init__(
        self, settings: BCSettings, config: rx.Config, policy: rx.StochasticPolicy
    ) -> None:
        super().__init__(settings, config)
        self.policy = policy
        self.optimizer = rx.Adam(policy.parameters(), settings.max_gradient_norm)

    def fit(self, batch: rx.Batch) -> rx.Update:
        settings, policy = self.settings, self.policy
        rate = self.scheduled(settings.learning_rate)
        parts = rx.transition_minibatches(batch, settings, policy)
        for part in parts:
            output = policy.network(part.encode()[0])
            log_prob, _ = policy.distribution.log_prob_and_entropy(output, part.mask, part.action)
            self.optimizer.minimize(loss := -(part.weight * log_prob).mean(), rate)
        return rx.Update(len(parts), {"policy_loss": loss.detach(), "learning_rate": rate})


ALGORITHM = rx.Algorithm(
    settings=BCSettings,
    defaults=rx.offline_defaults,
    table=rx.replay_buffer,
    policy=rx.StochasticPolicy,
    trainer=BCTrainer,
    is_offline=True,
)
