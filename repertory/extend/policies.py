"""Policies that several algorithms share.

Networks and noise measure continuous actions in half-widths of their range, from -1 to 1.
"""

from abc import abstractmethod
from typing import Protocol

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from repertory.config.schema import Config
from repertory.experience.rows import Field
from repertory.extend.batch import Inputs
from repertory.extend.interface import Policy, Situation
from repertory.extend.settings import ContinuousSettings, NoiseSettings
from repertory.networks.distributions import ActionScale, Gaussian, distribution_over
from repertory.networks.mlp import MLP
from repertory.spaces.actions import is_bounded, parts_of
from repertory.spaces.agent import Spaces, summary

LOG_PROB = Field("log_prob", "float32")
"""The field in which a `StochasticPolicy` stores the log-probability of each action."""


def needs_discrete_actions(spaces: Spaces) -> str | None:
    """An `objection` to any continuous action."""
    if parts_of(spaces.action)[1] is not None:
        return f"needs discrete actions, but these are {summary(spaces.env_action)}"
    return None


def needs_bounded_actions(spaces: Spaces) -> str | None:
    """An `objection` to any action that is not continuous and bounded."""
    space = spaces.action
    if not isinstance(space, Box) or space.low.dtype.kind != "f":
        return f"needs continuous actions, but these are {summary(spaces.env_action)}"
    for index in np.flatnonzero(~is_bounded(space)):
        low, high = space.low.flat[index], space.high.flat[index]
        return f"needs bounded actions, but action {index} runs from {low:g} to {high:g}"
    return None


class GaussianSettings(Protocol):
    @property
    def initial_deviation(self) -> float: ...


class StochasticPolicy(Policy):
    """A Gaussian over continuous actions, and a categorical over discrete ones.

    It stores `LOG_PROB`, and its head is the MLP `network`.
    """

    def __init__(self, settings: GaussianSettings, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        self.distribution = distribution_over(spaces.action, settings.initial_deviation)
        self.network = MLP(self.torso.size, self.distribution.size, config.network)
        self.network.orthogonal_(output_gain=0.01)

    def explore(self, situation: Situation) -> dict[str, Tensor]:
        output = self.network(situation.features)
        action, log_prob = self.distribution.sample(output, situation.mask)
        return {"action": action, "log_prob": log_prob}

    def exploit(self, situation: Situation) -> Tensor:
        return self.distribution.mode(self.network(situation.features), situation.mask)

    def appraise(self, situation: Situation, action: Tensor) -> dict[str, Tensor]:
        output = self.network(situation.features)
        log_prob, _ = self.distribution.log_prob_and_entropy(output, situation.mask, action)
        scales = [part for part in self.distribution.modules() if isinstance(part, ActionScale)]
        return {"log_prob": log_prob - sum(scale.log_volume for scale in scales)}

    def log_prob_and_entropy(
        self, features: Tensor, inputs: Inputs, action: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The actions' log-probabilities and the entropies, each [rows, windows].

        `features` are `encode(inputs)`.
        """
        return self.judge(self.network(features), inputs, action)

    def judge(self, output: Tensor, inputs: Inputs, action: Tensor) -> tuple[Tensor, Tensor]:
        """The same from the `network`'s output, for a trainer that needs that too."""
        log_prob, entropy = self.distribution.log_prob_and_entropy(
            output, inputs.flat_mask, action.flatten(0, 1)
        )
        return log_prob.view_as(inputs.is_first), entropy.reshape_as(inputs.is_first)


def correlated_noise(last: Tensor, correlation: float) -> Tensor:
    """Standard normal noise that has this correlation with the `last`, which it overwrites.

    Keep that in a situation's `scratch`, whose 0 at the start of an episode counts as no noise yet.
    """
    fresh = torch.randn_like(last)
    mixed = correlation * last + (1 - correlation**2) ** 0.5 * fresh
    noise = torch.where(last == 0, fresh, mixed)
    last.copy_(noise)
    return noise


class CorrelatedSettings(GaussianSettings, Protocol):
    @property
    def noise_correlation(self) -> float: ...


class CorrelatedPolicy(StochasticPolicy):
    """A `StochasticPolicy` whose noise on a Box is correlated in time (Hollenstein et al. 2024).

    It follows `settings.noise_correlation`, and uses the `scratch`. Each step's noise, taken alone,
    is still standard normal, and `LOG_PROB` is of that distribution.
    """

    def __init__(self, settings: CorrelatedSettings, config: Config, spaces: Spaces) -> None:
        super().__init__(settings, config, spaces)
        self._correlation = settings.noise_correlation
        if self._correlation and isinstance(self.distribution, Gaussian):
            self.scratch_size = self.distribution.size

    def explore(self, situation: Situation) -> dict[str, Tensor]:
        if not (self._correlation and isinstance(self.distribution, Gaussian)):
            return super().explore(situation)
        noise = correlated_noise(situation.scratch, self._correlation)
        action, log_prob = self.distribution.moved(self.network(situation.features), noise)
        return {"action": action, "log_prob": log_prob}


class BoundedPolicy(Policy):
    """A base for policies over bounded continuous actions, which explore by `noisy`.

    It acts uniformly at random until its trainer clears the buffer `warming_up`, and for each
    episode's `random_first_steps`. `scale.to_env` and `scale.to_unit` convert actions.
    """

    network: MLP
    learns_noise = False
    """Whether gradients pass through `noisy` to the size of its noise, which corrections narrow."""

    def __init__(self, settings: ContinuousSettings, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        assert isinstance(spaces.action, Box)
        self.scale = ActionScale(spaces.action)
        self.warming_up = nn.Buffer(torch.tensor(True))
        self._has_warm_up = True
        self._random_first_steps = settings.random_first_steps
        # The last column counts the episode's steps.
        self.scratch_size = int(settings.random_first_steps > 0)

    @abstractmethod
    def noisy(self, situation: Situation) -> Tensor:
        """Exploring actions, from -1 to 1."""

    def random(self, situation: Situation) -> Tensor:
        """The warm-up's actions, uniform from -1 to 1."""
        return situation.features.new_empty(len(situation.stream), self.scale.size).uniform_(-1, 1)

    def start_gently(self) -> None:
        """Leaves out the random warm-up."""
        self._has_warm_up = False

    def explore(self, situation: Situation) -> dict[str, Tensor]:
        is_warming_up = self._has_warm_up and self.warming_up
        unit = self.random(situation) if is_warming_up else self.noisy(situation)
        if self._random_first_steps:
            is_early = situation.scratch[:, -1:].add_(1) <= self._random_first_steps
            unit = torch.where(is_early, torch.empty_like(unit).uniform_(-1, 1), unit)
        return {"action": self.scale.to_env(unit)}


class DeterministicPolicy(BoundedPolicy):
    """A policy that takes the tanh of its `network`, and explores by adding `algo.noise`."""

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
