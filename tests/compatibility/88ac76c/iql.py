"""Implicit Q-learning (Kostrikov et al. 2022), which values only actions that were logged.

With continuous actions its networks have the shapes of SAC's, which can so go on from it online.
With discrete ones its policy has the shape of PPO's.
"""

from typing import Any

import torch
from torch import Tensor, nn

import repertory.extend as rx


class IQLSettings(rx.ContinuousSettings):
    n_step: rx.Size = 25  # One step's advantage is small beside the critics' errors.
    tau: rx.Fraction = 0.02
    expectile: rx.Fraction = 0.7  # The paper's tau.
    inverse_temperature: rx.NonNegative = 2.0  # Its beta, for each deviation of the advantages.
    max_weight: rx.Positive = 100.0


class TanhPolicy(rx.BoundedPolicy):
    """A Gaussian around the tanh of its network's first outputs. The others are log deviations."""

    def __init__(self, settings: IQLSettings, config: rx.Config, spaces: rx.Spaces) -> None:
        super().__init__(settings, config, spaces)
        self.network = rx.MLP(self.torso.size, 2 * self.scale.size, config.network)
        self.warming_up.fill_(False)

    def gaussian(self, features: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = self.network(features).chunk(2, dim=1)
        return mean.tanh(), log_std.clamp(-5, 2)

    def noisy(self, situation: rx.Situation) -> Tensor:
        mean, log_std = self.gaussian(situation.features)
        return torch.addcmul(mean, torch.randn_like(mean), log_std.exp()).clamp(-1, 1)

    def exploit(self, situation: rx.Situation) -> Tensor:
        return self.scale.to_env(self.gaussian(situation.features)[0])

    def misfit(self, features: Tensor, action: Tensor) -> Tensor:
        """The mean is fitted as if the deviation were 1, so that it neglects no noisy state."""
        mean, log_std = self.gaussian(features)
        error = (self.scale.to_unit(action) - mean).square()
        return (error + 0.01 * (error.detach() * (-2 * log_std).exp() / 2 + log_std)).sum(1)


class ChoiceCritics(rx.MLP):
    """Two of Q(s, a), as a sum over the elements of a discrete action."""

    def __init__(self, config: rx.Config, policy: Any) -> None:
        choices = policy.distribution.choices
        inputs = policy.torso.size + policy.features.critic_only_size
        super().__init__(inputs, choices.size, config.network.for_critics, members=2)
        self.choices: rx.Choices = choices

    def values(self, features: Tensor, action: Tensor) -> Tensor:
        grids = map(self.choices.grid, self.forward(features))
        return torch.stack([self.choices.chosen(grid, action) for grid in grids])


class IQLTrainer(rx.GradientTrainer):
    settings: IQLSettings

    def __init__(self, settings: IQLSettings, config: rx.Config, policy: Any, heads: Any) -> None:
        super().__init__(settings, config)
        self.policy, (self.critics, self.value) = policy, heads
        self.target_critics = rx.target_network(self.critics)
        self.policy_optimizer = rx.Adam(policy.network.parameters(), settings.max_gradient_norm)
        # Only the critics' losses train the torso, which has no target (Yarats et al. 2021).
        trained = nn.ModuleList([self.critics, self.value, policy.torso]).parameters()
        self.critic_optimizer = rx.Adam(
            trained, settings.max_gradient_norm, weight_decay=settings.critic_weight_decay
        )

    def fit(self, batch: rx.Batch) -> rx.Update:
        settings, policy = self.settings, self.policy
        rate = self.scheduled(settings.learning_rate)
        critic_rate = self.scheduled(settings.critic_learning_rate or settings.learning_rate)
        parts = rx.transition_minibatches(batch, settings, policy)
        is_continuous = isinstance(policy, TanhPolicy)
        for part in parts:
            features, next_features = part.encode()
            action = policy.scale.to_unit(part.action) if is_continuous else part.action
            with torch.no_grad():
                q = self.target_critics.values(features, action).amin(0)
                target = part.reward + part.discount * self.value(next_features).squeeze(1)

            advantage = q - self.value(features).squeeze(1)  # Eq. 5.
            side = torch.where(advantage < 0, 1 - settings.expectile, settings.expectile)
            value = self.critics.values(features, action)  # Eq. 6.
            loss = side * advantage.square() + (value - target).square().mean(0)
            self.critic_optimizer.minimize((part.weight * loss).mean(), critic_rate)

            features = features.detach()  # Eq. 7.
            advantage = rx.standardized(advantage.detach(), rx.step_weights(part.weight))
            weight = (settings.inverse_temperature * advantage).exp()
            if is_continuous:
                misfit = policy.misfit(features, part.action)
            else:
                output = policy.network(features)
                misfit = -policy.distribution.log_prob_and_entropy(output, part.mask, action)[0]
            policy_loss = (part.weight * weight.clamp(max=settings.max_weight) * misfit).mean()
            self.policy_optimizer.minimize(policy_loss, rate)
            rx.polyak_update(self.target_critics, self.critics, settings.tau)

        metrics = rx.q_metrics(self.critic_optimizer, rate, part.weight, target, value)
        return rx.Update(len(parts), metrics | {"policy_loss": policy_loss.detach()})


def defaults(config: rx.Config, spaces: rx.Spaces) -> dict[str, Any]:
    values = rx.offline_defaults(config, spaces)
    values["network"]["critic_head"] = "normalized"
    values["algo"]["gamma"] = 0.999  # Or it gives up the end of a long episode for a quick gain.
    return values


def make_policy(settings: IQLSettings, config: rx.Config, spaces: rx.Spaces) -> rx.Policy:
    if rx.needs_bounded_actions(spaces):
        return rx.StochasticPolicy(rx.OnPolicySettings(name=settings.name), config, spaces)
    return TanhPolicy(settings, config, spaces)


def make_critics(settings: IQLSettings, config: rx.Config, policy: Any) -> tuple[rx.MLP, rx.MLP]:
    is_continuous = isinstance(policy, TanhPolicy)
    critics = rx.QCritics(config, policy, 2) if is_continuous else ChoiceCritics(config, policy)
    return critics, rx.ValueCritic(config, policy)


ALGORITHM = rx.Algorithm(
    settings=IQLSettings,
    defaults=defaults,
    table=rx.replay_buffer,
    policy=make_policy,
    critic=make_critics,
    trainer=IQLTrainer,
    objection=lambda spaces: rx.needs_discrete_actions(spaces) and rx.needs_bounded_actions(spaces),
    is_offline=True,
)
