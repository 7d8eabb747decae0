"""A model of how an action changes the features, whose prediction the critics get as an input.

A return says little about the effect of a single action, while each step shows that effect in every
feature. OFENet (Ota et al. 2020) and TD7 (Fujimoto et al. 2023) give their critics such help too.
"""

import math

import torch
from torch import Tensor, nn

from repertory.config.schema import NetworkConfig
from repertory.networks.mlp import MLP
from repertory.networks.ranks import averaged

_RATE = 0.01
"""The weight of each minibatch in the running sizes of the features and their changes."""
_LEAST_SIZE = 1e-4
"""A feature that changes by less is as good as constant."""
_OUTLIER = 5.0


class Dynamics(MLP):
    """Maps features and an action to each feature's change, in units of its usual change.

    The change is smaller for a feature that varies less than the others. Otherwise the critics
    would get rare events at full size, although `normalize.deviations` keeps those small.
    """

    def __init__(
        self, features: int, actions: int, hidden: list[int], weight: float | None = None
    ) -> None:
        # The policy's gradient passes through it, so it is smooth.
        keys = NetworkConfig(hidden=hidden, activation="silu")
        super().__init__(features + actions, features, keys)
        self.mean_square = nn.Buffer(torch.zeros(features))
        self.feature_variance = nn.Buffer(torch.ones(features))
        self.gain = math.sqrt(min((weight or features) / features, 1))
        """The factor at which all predictions together are as large as `weight` features."""

    def error(self, predicted: Tensor, features: Tensor, change: Tensor) -> Tensor:
        """The mean squared error of each row's prediction, [B]."""
        self.mean_square.lerp_(averaged(change.square().mean(0)), _RATE)
        self.feature_variance.lerp_(averaged((features - features.mean(0)).square().mean(0)), _RATE)
        relative = change / self.mean_square.sqrt().clamp(min=_LEAST_SIZE)
        spread = self.feature_variance.sqrt().clamp(_LEAST_SIZE, 1)
        wanted = relative.clamp(-_OUTLIER, _OUTLIER) * (spread / spread.amax())
        return (predicted - wanted).square().mean(1)
