"""Multi-agent PPO (Yu et al. 2022, arXiv 2103.01955).

It is ppo.py's update with a central critic. That sees the game's `state()`, or else all agents'
observations, beside the agent's own features: the paper's agent-specific global state. The
policies see only what their agents do.
"""

import dataclasses

import torch
from torch import Tensor

from repertory.algorithms import ppo
from repertory.config.schema import Config, NetworkConfig
from repertory.extend.batch import Inputs
from repertory.extend.returns import StochasticPolicy
from repertory.networks.cnn import default_layers, images
from repertory.networks.torso import Torso
from repertory.spaces.agent import CONTEXT, Spaces


class WatchedPolicy(StochasticPolicy):
    def __init__(self, settings: ppo.PPOSettings, config: Config, spaces: Spaces) -> None:
        super().__init__(settings, config, spaces)
        assert spaces.context is not None
        self.context = spaces.context


class MAPPOTrainer(ppo.PPOTrainer):
    policy: WatchedPolicy

    def critic_inputs(self, config: Config) -> int:
        """Also makes the critic's own torso, which has a CNN for any image and nothing else."""
        context, features = self.policy.context, self.policy.features.context
        assert features is not None
        keys = config.network.model_dump(include={"cnn_size", "activation"})
        layers = default_layers(context) if images(context) else []
        self.overview = Torso(context, features, NetworkConfig(**keys, cnn=layers))  # type: ignore[arg-type]
        return self.policy.torso.size + self.overview.size

    def value(self, features: Tensor, inputs: Inputs) -> Tensor:
        encoders = self.policy.features.context
        assert encoders is not None
        shown = {name: inputs.observations[CONTEXT + name].flatten(0, 1) for name in encoders.sizes}
        overview = self.overview.embed(encoders.forward(shown))
        return super().value(torch.cat([features, overview], dim=1), inputs)


ALGORITHM = dataclasses.replace(
    ppo.ALGORITHM, policy=WatchedPolicy, trainer=MAPPOTrainer, scope="context"
)
