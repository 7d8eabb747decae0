"""Deep Q-learning as in Ape-X (Horgan et al. 2018), and with an LSTM as in R2D2.

It is double (van Hasselt et al. 2016), dueling (Wang et al. 2016) and n-step, and each stream
explores with an epsilon of its own. The value of an action with several elements is the sum of
one term for each, so that the best action can be found element by element. With
several quantiles, it learns the distribution of returns as QR-DQN does (Dabney et al. 2018).
"""

from typing import Any

import torch
from torch import Tensor, nn

import repertory.extend as rx


class DQNSettings(rx.OffPolicySettings):
    max_gradient_norm: rx.Positive | None = 10.0
    batch_size: rx.Size = 128
    updates_per_step: rx.Positive = 0.25
    updates_per_fetch: rx.Size = 16
    warmup_steps: rx.Whole = 2_000
    n_step: rx.Size = 3
    double: bool = True
    """Double Q-learning: the online network chooses the next action, and the target values it."""
    dueling: bool = True
    """The dueling architecture, in which Q is a state's value plus an action's advantage."""
    huber: rx.Positive | None = None
    """The TD error above which the loss is linear. With none, the loss is the squared error, or
    with several quantiles it is linear from 1."""
    quantiles: rx.Size = 1
    """With more than 1, learns that many quantiles of the return, and acts on their mean."""
    target_period: rx.Size = 100
    """Gradient steps between copies to the target network."""
    epsilon: rx.Fraction = 0.4
    """The first stream's final probability of a random legal action. The others' are lower."""
    epsilon_spread: rx.NonNegative = 7.0
    """How much less the other streams explore: the last one's epsilon is the first one's to the
    power of 1 plus this. With 0, all have the same."""
    epsilon_decay_steps: rx.Whole = 20_000
    """Steps over which a floor under every stream's epsilon falls from 1 to 0."""


def defaults(config: rx.Config, spaces: rx.Spaces) -> dict[str, Any]:
    values = rx.off_policy_defaults(config, spaces)
    values["collect"]["streams"] = 8
    return values | {"steps": 500_000, "evaluation": {"every": 10_000}}


def epsilons(highest: float, spread: float, streams: int) -> Tensor:
    """One for each stream, from `highest` down to its (1 + spread)th power (section 4.1)."""
    exponents = torch.linspace(0, 1, streams) if streams > 1 else torch.tensor([0.25])
    return torch.pow(highest, 1 + spread * exponents)


class DQNPolicy(rx.Policy):
    def __init__(self, settings: DQNSettings, config: rx.Config, spaces: rx.Spaces) -> None:
        super().__init__(config, spaces)
        self._dueling, self._quantiles = settings.dueling, settings.quantiles
        self.choices = rx.Choices(spaces.action)
        outputs = self.choices.size + 1 if settings.dueling else self.choices.size
        self.network = rx.MLP(self.torso.size, settings.quantiles * outputs, config.network)
        ladder = epsilons(settings.epsilon, settings.epsilon_spread, config.collect.streams)
        self.epsilons = nn.Buffer(ladder, persistent=False)
        self.least_epsilon = nn.Buffer(torch.tensor(1.0))
        self._has_floor = bool(settings.epsilon_decay_steps) or not config.starts_gently

    def values(self, network: rx.MLP, features: Tensor) -> Tensor:
        """Q by any copy of the network: [B, *the action's shape, choices]."""
        return self.means(network.forward(features))

    def means(self, output: Tensor) -> Tensor:
        if self._quantiles > 1:
            output = torch.unflatten(output, 1, (self._quantiles, -1)).mean(1)
        return self._grid(output)

    def returns(self, output: Tensor, action: Tensor) -> Tensor:
        """The quantiles of the action's return, [B, quantiles]. A single one is its mean."""
        count = self._quantiles
        grid = self._grid(output.view(len(output) * count, -1))
        each = action[:, None].expand(-1, count, *action.shape[1:]).flatten(0, 1)
        return self.choices.chosen(grid, each).view(-1, count)

    def _grid(self, output: Tensor) -> Tensor:
        if not self._dueling:
            return self.choices.grid(output)
        value, advantage = output.tensor_split([1], dim=1)
        return self.choices.grid(advantage + (value - advantage.mean(1, keepdim=True)))

    def best(self, values: Tensor, mask: Tensor | None) -> Tensor:
        return self.choices.legal(values, mask).argmax(-1)

    def explore(self, situation: rx.Situation) -> dict[str, Tensor]:
        values = self.values(self.network, situation.features)
        epsilon = self.epsilons[situation.stream]
        if self._has_floor:
            epsilon = epsilon.clamp_(min=self.least_epsilon)
        is_random = (torch.rand_like(epsilon) < epsilon).view(-1, *[1] * (values.ndim - 1))
        values = torch.where(is_random, torch.rand_like(values), values)
        return {"action": self.best(values, situation.mask)}

    def exploit(self, situation: rx.Situation) -> Tensor:
        return self.best(self.values(self.network, situation.features), situation.mask)

    def appraise(self, situation: rx.Situation, action: Tensor) -> dict[str, Tensor]:
        return {"value": self.choices.chosen(self.values(self.network, situation.features), action)}


class DQNTrainer(rx.GradientTrainer):
    settings: DQNSettings

    def __init__(self, settings: DQNSettings, config: rx.Config, policy: DQNPolicy) -> None:
        super().__init__(settings, config, period=settings.target_period)
        self.policy = policy
        self.target_torso = rx.target_network(policy.torso)
        self.target_network = rx.target_network(policy.network)
        self.optimizer = rx.Adam(policy.parameters(), settings.max_gradient_norm)

    def update(self, batch: rx.Batch, clock: rx.Clock) -> rx.Update:
        decayed = (clock.env_steps + 1) / (self.settings.epsilon_decay_steps + 1)
        self.policy.least_epsilon.fill_(max(1 - decayed, 0))
        return super().update(batch, clock)

    def loss(self, returns: Tensor, target: Tensor) -> Tensor:
        threshold = self.settings.huber
        if self.settings.quantiles > 1:
            return rx.quantile_loss(returns, target, threshold or 1.0)
        error = (returns - target).squeeze(1)
        return rx.huber(error, threshold) if threshold else error.square()

    def fit(self, batch: rx.Batch) -> rx.Update:
        settings, policy, errors = self.settings, self.policy, []
        rate = self.scheduled(settings.learning_rate)
        for step, part in enumerate(rx.transition_minibatches(batch, settings, policy)):
            features, next_features = part.encode()

            # Ape-X's G_t: the online network chooses an action, and the target network values it.
            with torch.no_grad():
                output = self.target_network(part.encode_next(self.target_torso))
                ranked = policy.means(policy.network(next_features) if settings.double else output)
                next_returns = policy.returns(output, policy.best(ranked, part.next_mask))
                target = part.reward[:, None] + part.discount[:, None] * next_returns

            returns = policy.returns(policy.network(features), part.action)
            self.optimizer.minimize((part.weight * self.loss(returns, target)).mean(), rate)
            errors.append((returns - target).detach().mean(1))

            if self.is_due(step):
                self.target_torso.load_state_dict(policy.torso.state_dict())
                self.target_network.load_state_dict(policy.network.state_dict())

        metrics = rx.q_metrics(self.optimizer, rate, part.weight, target.mean(1), returns.mean(1))
        return rx.Update(len(errors), metrics, rx.window_errors(batch, settings, errors))


ALGORITHM = rx.Algorithm(
    settings=DQNSettings,
    defaults=defaults,
    table=rx.replay_buffer,
    spare_factor=4,
    policy=DQNPolicy,
    trainer=DQNTrainer,
    objection=rx.needs_discrete_actions,
)
