"""Imagined steps, which make further updates on the same experience pay.

Critics that are trained for long on few steps misjudge the actions that were never taken, and the
policy follows their errors (Voelcker et al. 2025). So a model says what the policy's own action
would have led to. It only corrects the real outcome, as in Fröhlich et al. (2022), which keeps the
task's randomness and cancels the errors that the model makes for both actions.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from repertory.config.schema import NetworkConfig
from repertory.extend.minibatches import Step, Transitions
from repertory.extend.policies import BoundedPolicy
from repertory.networks.mlp import MLP
from repertory.networks.optimizer import Adam
from repertory.networks.ranks import averaged

_LAYERS = NetworkConfig(hidden=[128, 128], activation="silu")
_RATE = 0.01
"""The weight of each minibatch in the running sizes of the outcomes."""
_LEAST_SIZE = 1e-4
_OUTLIER = 10.0


class Imagination(nn.Module):
    """A model of one step, which trains itself and replaces rows of a minibatch with its own steps.

    It predicts each feature's change, the reward and the chance that the episode ends.
    """

    REAL_UPDATES = 2
    """Up to so many updates for each step, imagined steps cost time and showed no gain."""

    def __init__(self, policy: BoundedPolicy, gamma: float) -> None:
        super().__init__()
        features = policy.torso.size + policy.features.critic_only_size
        self._to_unit, self._to_env, self._gamma = policy.scale.to_unit, policy.scale.to_env, gamma
        self.model = MLP(features + policy.scale.size, features + 2, _LAYERS)
        self.model.zero_outputs_()
        self.mean_square = nn.Buffer(torch.zeros(features + 2))
        self.optimizer = Adam(self.model.parameters(), max_norm=None)

    def varied(
        self, part: Transitions, share: float, choose: Callable[[Tensor], Tensor], rate: Tensor
    ) -> Transitions:
        """Trains on the minibatch, and gives it back with imagined steps in this share of its rows.

        `choose` maps features to the actions to imagine, from -1 to 1. `rate` is the learning rate.
        """
        part = part.encoded()
        features = part.encode()[0].detach()
        real = self._outcome(part, features)
        self.mean_square.lerp_(averaged(real.square().mean(0)), _RATE)
        size = self.mean_square.sqrt().clamp(min=_LEAST_SIZE)

        predicted = self.model(torch.cat([features, self._to_unit(part.action)], dim=1))
        error = predicted - (real / size).clamp(-_OUTLIER, _OUTLIER)
        count = round(share * len(features))
        with torch.no_grad():
            before = features[:count]
            action = choose(before)
            effect = self.model(torch.cat([before, action], dim=1)) - predicted[:count]
            imagined = real[:count] + size * effect
        self.optimizer.minimize((part.weight * error.square().mean(1)).mean(), rate)

        change, reward, end = imagined[:, :-2], imagined[:, -2], imagined[:, -1].clamp(0, 1)
        step = Step(before + change, reward, self._gamma * (1 - end))
        return part.with_first_rows(self._to_env(action), step)

    def _outcome(self, part: Transitions, features: Tensor) -> Tensor:
        """What the model predicts, as it really was. It is 0 if the row is no step."""
        step = part.one_step()
        has_ended = (step.discount == 0) & (part.weight > 0)
        ends = has_ended.to(step.reward.dtype)
        return torch.cat([part.change_from(features), step.reward[:, None], ends[:, None]], dim=1)
