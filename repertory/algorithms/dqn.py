"""Deep Q-learning as in Ape-X (Horgan et al. 2018), and with an LSTM as in R2D2.

It is double (van Hasselt et al. 2016), dueling (Wang et al. 2016) and n-step, and each stream
explores with an epsilon of its own. The value of an action with several elements is the sum of
one term for each, so that the best action can be found element by element.
"""

import copy
from typing import Any

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from repertory.config.schema import Config
from repertory.config.types import Fraction, NonNegative, Positive, Size, Whole
from repertory.extend.batch import Batch
from repertory.extend.gradient_trainer import Due, StaticTrainer, every
from repertory.extend.interface import Algorithm, Clock, Policy, Situation, Update
from repertory.extend.settings import OffPolicySettings, buffer, off_policy_defaults
from repertory.extend.transitions import (
    Transitions,
    diagnostics,
    minibatches,
    window_errors,
)
from repertory.networks.choices import Choices
from repertory.networks.mlp import MLP
from repertory.networks.optimizer import Adam
from repertory.spaces.agent import Spaces, summary


class DQNSettings(OffPolicySettings):
    max_gradient_norm: Positive | None = 10.0
    batch_size: Size = 128
    updates_per_step: Positive = 0.25
    updates_per_fetch: Size = 16
    warmup_steps: Whole = 2_000
    n_step: Size = 3
    double: bool = True
    dueling: bool = True
    target_period: Size = 100
    epsilon: Fraction = 0.4
    epsilon_spread: NonNegative = 7.0
    epsilon_decay_steps: Whole = 20_000


def defaults(config: Config, spaces: Spaces) -> dict[str, Any]:
    values = off_policy_defaults(config, spaces)
    values["collect"]["streams"] = 8
    return values | {"steps": 500_000, "evaluation": {"every": 10_000}}


def objection(spaces: Spaces) -> str | None:
    if isinstance(spaces.action, Box):
        return f"needs discrete actions, but these are {summary(spaces.action)}"
    return None


def epsilons(highest: float, spread: float, streams: int) -> Tensor:
    """One for each stream, from `highest` down to its (1 + spread)th power (section 4.1)."""
    exponents = torch.linspace(0, 1, streams) if streams > 1 else torch.tensor([0.25])
    return torch.pow(highest, 1 + spread * exponents)


class DQNPolicy(Policy):
    def __init__(self, settings: DQNSettings, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        self._dueling = settings.dueling
        self.choices = Choices(spaces.action)
        self.network = MLP(self.torso.size, self.choices.size + self._dueling, config.network)
        ladder = epsilons(settings.epsilon, settings.epsilon_spread, config.collect.streams)
        self.epsilons = nn.Buffer(ladder, persistent=False)
        self.least_epsilon = nn.Buffer(torch.tensor(1.0))

    def values(self, network: MLP, features: Tensor) -> Tensor:
        """By any copy of the network: [B, *the action's shape, choices]."""
        output = network.forward(features)
        if not self._dueling:
            return self.choices.grid(output)
        value, advantage = output.tensor_split([1], dim=1)
        return self.choices.grid(advantage + (value - advantage.mean(1, keepdim=True)))

    def best(self, values: Tensor, mask: Tensor | None) -> Tensor:
        return self.choices.legal(values, mask).argmax(-1)

    def explore(self, situation: Situation) -> dict[str, Tensor]:
        values = self.values(self.network, situation.features)
        epsilon = self.epsilons[situation.stream].clamp_(min=self.least_epsilon)
        is_random = (torch.rand_like(epsilon) < epsilon).view(-1, *[1] * (values.ndim - 1))
        values = torch.where(is_random, torch.rand_like(values), values)
        return {"action": self.best(values, situation.mask)}

    def exploit(self, situation: Situation) -> Tensor:
        return self.best(self.values(self.network, situation.features), situation.mask)


class DQNTrainer(StaticTrainer):
    def __init__(self, settings: DQNSettings, config: Config, policy: DQNPolicy) -> None:
        super().__init__(settings, config)
        self.settings = settings
        self.policy = policy
        self.target_torso = copy.deepcopy(policy.torso).requires_grad_(False).eval()
        self.target_network = copy.deepcopy(policy.network).requires_grad_(False)
        self.optimizer = Adam(policy.parameters(), settings.max_gradient_norm)

    def update(self, batch: Batch, clock: Clock) -> Update:
        decayed = (clock.env_steps + 1) / (self.settings.epsilon_decay_steps + 1)
        self.policy.least_epsilon.fill_(max(1 - decayed, 0))
        return super().update(batch, clock)

    def due(self, clock: Clock) -> Due:
        return every(self.settings.target_period, clock, self.settings.updates_per_fetch)

    def fit(self, batch: Batch, due: Due) -> Update:
        settings, policy = self.settings, self.policy
        learning_rate = settings.learning_rate * self.learning_rate_scale
        errors = []
        for number, part in enumerate(minibatches(batch, settings, policy)):
            features, next_features = part.states.encode()
            target = self._target(part, next_features)
            value = policy.choices.chosen(policy.values(policy.network, features), part.action)
            errors.append(self.optimizer.regress(value, target, part.weight, learning_rate)[None])
            if number in due:
                self.target_torso.load_state_dict(policy.torso.state_dict())
                self.target_network.load_state_dict(policy.network.state_dict())
        metrics = diagnostics(part, target, errors[-1], self.optimizer, learning_rate)
        return Update(len(errors), metrics, window_errors(batch, settings, errors))

    @torch.no_grad()
    def _target(self, part: Transitions, next_features: Tensor) -> Tensor:
        """The newest network chooses a legal action, and the slow one values that choice."""
        policy = self.policy
        slow = policy.values(self.target_network, part.states.encode_next(self.target_torso))
        choosing = policy.values(policy.network, next_features) if self.settings.double else slow
        next_value = policy.choices.chosen(slow, policy.best(choosing, part.next_mask))
        return torch.addcmul(part.reward, part.discount, next_value)


ALGORITHM = Algorithm(
    settings=DQNSettings,
    defaults=defaults,
    table=buffer,
    policy=DQNPolicy,
    trainer=DQNTrainer,
    objection=objection,
)
