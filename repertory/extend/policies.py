"""What off-policy algorithms for bounded, continuous actions share.

Networks and noise measure actions in half-widths of their range, from -1 to 1.
"""

import copy
import dataclasses
from abc import abstractmethod

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from repertory.config.schema import Config
from repertory.config.types import Fraction, NonNegative, Positive, Whole
from repertory.errors import InputError
from repertory.extend.batch import Batch
from repertory.extend.gradient_trainer import StaticTrainer
from repertory.extend.interface import Policy, Situation
from repertory.extend.settings import OffPolicySettings
from repertory.extend.transitions import Transitions, minibatches
from repertory.networks.distributions import ActionScale
from repertory.networks.mlp import MLP
from repertory.networks.optimizer import Adam, flatten
from repertory.spaces.agent import Spaces, is_bounded, summary


class ContinuousSettings(OffPolicySettings):
    critic_learning_rate: Positive | None = None
    critic_weight_decay: NonNegative = 0.0
    random_first_steps: Whole = 0
    tau: Fraction = 0.005

    def learning_rates(self, learning_rate_scale: Tensor) -> tuple[Tensor, Tensor]:
        """The policy's and the critics'."""
        critics = self.critic_learning_rate or self.learning_rate
        return learning_rate_scale * self.learning_rate, learning_rate_scale * critics


def objection(spaces: Spaces) -> str | None:
    space = spaces.action
    if not isinstance(space, Box) or space.low.dtype.kind != "f":
        return f"needs continuous actions, but these are {summary(space)}"
    for index in np.flatnonzero(~is_bounded(space)):
        low, high = space.low.flat[index], space.high.flat[index]
        return f"needs bounded actions, but action {index} runs from {low:g} to {high:g}"
    return None


class BoundedPolicy(Policy):
    """Acts uniformly at random until the first update, and for each episode's first steps."""

    network: MLP

    def __init__(self, settings: ContinuousSettings, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        assert isinstance(spaces.action, Box)
        self.scale = ActionScale(spaces.action)
        self.warming_up = nn.Buffer(torch.tensor(True))
        self._random_first_steps = settings.random_first_steps
        # The last column counts the episode's steps.
        self.scratch_size = int(settings.random_first_steps > 0)

    @abstractmethod
    def noisy(self, situation: Situation) -> Tensor:
        """Its own exploration, from -1 to 1."""

    def explore(self, situation: Situation) -> dict[str, Tensor]:
        if self.warming_up:
            unit = situation.features.new_empty(len(situation.stream), self.scale.size)
            unit.uniform_(-1, 1)
        else:
            unit = self.noisy(situation)
        if self._random_first_steps:
            is_early = situation.scratch[:, -1:].add_(1) <= self._random_first_steps
            unit = torch.where(is_early, torch.empty_like(unit).uniform_(-1, 1), unit)
        return {"action": self.scale.to_env(unit)}


class QActorCritic(StaticTrainer):
    """Critics of actions, with slow copies, and a policy that climbs them.

    Only the critics' loss trains the torso, and it has no slow copy (as in Yarats et al. 2021).
    """

    def __init__(
        self, settings: ContinuousSettings, config: Config, policy: BoundedPolicy, critics: int
    ) -> None:
        super().__init__(settings, config)
        if not config.network.hidden:
            raise InputError(
                f"network.hidden is empty, and {settings.name}'s critics need a layer in which "
                "to combine state and action. Give it one, such as [128]."
            )
        self.policy = policy
        self.critics = MLP(policy.torso.size + policy.scale.size, 1, config.network, critics)
        self.target_critics = copy.deepcopy(self.critics).requires_grad_(False)
        self.policy_optimizer = Adam(policy.network.parameters(), settings.max_gradient_norm)
        self.critic_optimizer = Adam(
            [*self.critics.parameters(), *policy.torso.parameters()],
            settings.max_gradient_norm,
            weight_decay=settings.critic_weight_decay,
        )
        slow = flatten(self.target_critics.parameters())
        self._followers = [(slow, self.critic_optimizer.flat[: len(slow)])]

    def minibatches(self, batch: Batch, settings: ContinuousSettings) -> list[Transitions]:
        """With actions from -1 to 1."""
        unit = self.policy.scale.to_unit(batch.action).view(*batch.reward.shape, -1)
        return minibatches(dataclasses.replace(batch, action=unit), settings, self.policy)

    def next_value(self, features: Tensor, action: Tensor) -> Tensor:
        """The lowest of the slow critics' values (Fujimoto et al. 2018, eq. 10), [B]."""
        return self.target_critics.forward(torch.cat([features, action], dim=1)).amin(0).squeeze(1)

    def fit_critics(
        self, part: Transitions, features: Tensor, target: Tensor, learning_rate: Tensor
    ) -> Tensor:
        """One gradient step. Returns what was wrong with each critic before it, [critics, B]."""
        value = self.critics.forward(torch.cat([features, part.action], dim=1)).squeeze(2)
        return self.critic_optimizer.regress(value, target, part.weight, learning_rate)

    def follow(self, tau: float) -> None:
        for follower, leader in self._followers:
            follower.lerp_(leader, tau)
