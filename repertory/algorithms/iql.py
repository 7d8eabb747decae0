"""Implicit Q-learning (Kostrikov et al. 2022), which values only actions that were logged.

By default the policy prefers the actions that turned out best, by their n-step returns, as in
advantage-weighted regression (Peng et al. 2019). The paper asks Q, which in a narrow log has seen
too little else to know its slope, and leads the policy away from every state that was logged.

With continuous actions its networks have the shapes of SAC's, which can so go on from it online.
With discrete ones its policy has the shape of PPO's.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

import repertory.extend as rx

_SCALED_SIZE = 3.0
"""The root mean square of the values, in the unit in which they are trained."""


class IQLSettings(rx.ContinuousSettings):
    gamma: rx.Fraction = 0.999  # With less, it trades a long episode's end for a quick gain.
    n_step: rx.Size = 25  # One step's advantage is small beside the critics' errors.
    tau: rx.Fraction = 0.02
    expectile: rx.Fraction = 0.7
    """The expectile of Q that the value function learns: the paper's tau."""
    scale_values: bool = True
    """Trains the critics in a unit that follows the size of the values, as PopArt does, so that the
    rewards' unit does not matter."""
    return_share: rx.Fraction = 1.0
    """How far an action is judged by the n-step return that followed it. The rest is by Q, which
    averages luck away, but whose errors do not average out. The paper has 0."""
    rank_advantages: bool = True
    """Replaces advantages by their ranks in the minibatch, so that a few large ones cannot take all
    the weight."""
    inverse_temperature: rx.NonNegative = 4.0
    """How strongly the policy prefers good actions: the paper's beta, for each standard deviation
    of the advantages or their ranks."""
    min_weight: rx.NonNegative = 0.1
    """The floor under a logged action's weight in the policy's loss, so that no state goes
    unlearned."""
    max_weight: rx.Positive = 100.0
    """The cap on a logged action's weight in the policy's loss."""


class TanhPolicy(rx.BoundedPolicy):
    """A Gaussian around the tanh of its network's first outputs. The others are its log std."""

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

    def imitation_loss(self, features: Tensor, action: Tensor) -> Tensor:
        """The mean is fitted as if the variance were 1, so that it neglects no noisy state."""
        mean, log_std = self.gaussian(features)
        error = (self.scale.to_unit(action) - mean).square()
        return (error + 0.01 * (error.detach() * (-2 * log_std).exp() / 2 + log_std)).sum(1)


class DiscreteCritics(rx.MLP):
    """Two of Q(s, a), as a sum over the elements of a discrete action."""

    def __init__(self, config: rx.Config, policy: Any) -> None:
        choices = policy.distribution.choices
        inputs = policy.torso.size + policy.features.critic_only_size
        super().__init__(inputs, choices.size, config.network.for_critics, members=2)
        self.choices: rx.Choices = choices

    def values(self, features: Tensor, action: Tensor) -> Tensor:
        grids = map(self.choices.grid, self.forward(features))
        return torch.stack([self.choices.chosen(grid, action) for grid in grids])


def ranks(values: Tensor, weight: Tensor) -> Tensor:
    """Where each of [B] values stands among all, from 0 to 1. Rows count by their weight."""
    order = values.argsort()
    below = weight[order].cumsum(0) - weight[order] / 2
    return torch.zeros_like(values).scatter(0, order, below) / weight.sum().clamp(min=1e-8)


@torch.no_grad()
def action_weights(
    by_q: Tensor, by_return: Tensor, weight: Tensor, settings: IQLSettings
) -> Tensor:
    """The weights of eq. 7, from two estimates of the advantages. All are [B]."""
    weight = rx.step_weights(weight)
    share, beta = settings.return_share, settings.inverse_temperature
    if settings.rank_advantages:
        rank = torch.lerp(ranks(by_q, weight), ranks(by_return, weight), share)
        # Ranks have a variance of 1/12. Counted down from the best, they cannot overflow.
        preference = (beta * math.sqrt(12) * (rank - rank.amax())).exp()
        preference /= rx.weighted_mean(preference, weight).clamp(min=1e-8)
    else:
        preference = (beta * rx.standardized(torch.lerp(by_q, by_return, share), weight)).exp()
    return preference.clamp(settings.min_weight, settings.max_weight)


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
        self.value_size = nn.Buffer(torch.zeros(()))  # A moving root mean square.

    def value_unit(self, batch: rx.Batch) -> Tensor:
        """The unit in which this batch trains the critics.

        Adam moves a weight by about its learning rate, so in the rewards' own unit the critics
        would take the whole run to reach values in the thousands, and tell no states apart.
        """
        if not self.settings.scale_values:
            return torch.ones_like(self.value_size)
        reward = torch.where(batch.is_step, batch.reward, 0)
        reward_size = rx.weighted_mean(reward.square(), batch.weight).sqrt()
        unit = torch.maximum(self.value_size, reward_size) / _SCALED_SIZE
        return torch.where(unit > 0, unit, 1)

    @torch.no_grad()
    def multiply_values(self, factor: Tensor) -> None:
        for network in (self.critics, self.target_critics, self.value):
            for parameter in network.layers[-1].parameters():
                parameter.mul_(factor)

    def fit(self, batch: rx.Batch) -> rx.Update:
        settings, policy = self.settings, self.policy
        rate = self.scheduled(settings.learning_rate)
        critic_rate = self.scheduled(settings.critic_learning_rate or settings.learning_rate)
        parts = rx.transition_minibatches(batch, settings, policy)
        is_continuous = isinstance(policy, TanhPolicy)
        unit = self.value_unit(batch)
        self.multiply_values(1 / unit)
        for part in parts:
            features, next_features = part.encode()
            action = policy.scale.to_unit(part.action) if is_continuous else part.action
            with torch.no_grad():
                q = self.target_critics.values(features, action).amin(0)
                target = part.reward / unit + part.discount * self.value(next_features).squeeze(1)

            baseline = self.value(features).squeeze(1)
            advantage = q - baseline  # Eq. 5.
            side = torch.where(advantage < 0, 1 - settings.expectile, settings.expectile)
            value = self.critics.values(features, action)  # Eq. 6.
            loss = side * advantage.square() + (value - target).square().mean(0)
            self.critic_optimizer.minimize((part.weight * loss).mean(), critic_rate)

            features = features.detach()  # Eq. 7.
            weight = action_weights(advantage, target - baseline, part.weight, settings)
            if is_continuous:
                imitation_loss = policy.imitation_loss(features, part.action)
            else:
                output = policy.network(features)
                log_prob, _ = policy.distribution.log_prob_and_entropy(output, part.mask, action)
                imitation_loss = -log_prob
            policy_loss = (part.weight * weight * imitation_loss).mean()
            self.policy_optimizer.minimize(policy_loss, rate)
            rx.polyak_update(self.target_critics, self.critics, settings.tau)

        # Between batches the critics are in the rewards' unit, in which SAC takes them over.
        self.multiply_values(unit)
        target, value = unit * target, unit * value.detach()
        self.value_size.lerp_(rx.weighted_mean(target.square(), part.weight).sqrt(), 0.1)
        metrics = rx.q_metrics(self.critic_optimizer, rate, part.weight, target, value)
        return rx.Update(len(parts), metrics | {"policy_loss": policy_loss.detach()})


def defaults(config: rx.Config, spaces: rx.Spaces) -> dict[str, Any]:
    values = rx.offline_defaults(config, spaces)
    values["network"]["critic_head"] = "normalized"
    # Among discrete actions Q has no slope to get wrong, and keeps a gamble from passing for skill.
    if not rx.needs_discrete_actions(spaces):
        values["algo"]["return_share"] = 0.75
    return values


def make_policy(settings: IQLSettings, config: rx.Config, spaces: rx.Spaces) -> rx.Policy:
    if rx.needs_bounded_actions(spaces):
        return rx.StochasticPolicy(rx.OnPolicySettings(name=settings.name), config, spaces)
    return TanhPolicy(settings, config, spaces)


def make_critics(settings: IQLSettings, config: rx.Config, policy: Any) -> tuple[rx.MLP, rx.MLP]:
    is_continuous = isinstance(policy, TanhPolicy)
    critics = rx.QCritics(config, policy, 2) if is_continuous else DiscreteCritics(config, policy)
    value = rx.ValueCritic(config, policy)
    if settings.scale_values:  # Any other start would be huge in some unit.
        critics.zero_outputs_()
        value.zero_outputs_()
    return critics, value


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
