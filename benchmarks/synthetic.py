"""Trainers and random batches, with no service, environment or gRPC behind them."""

import torch
from gymnasium.spaces import Box, Discrete

from repertory import algorithms
from repertory.accelerate.trees import mapped
from repertory.config.schema import Config
from repertory.extend.batch import Batch, Inputs
from repertory.extend.interface import Clock, Queue
from repertory.networks.cnn import default_layers, images
from repertory.spaces.agent import Spaces

CHEETAH = Spaces.of(Box(-10, 10, (17,)), Box(-1, 1, (6,)))
LANDER = Spaces.of(Box(-10, 10, (8,)), Discrete(4))
ATARI = Spaces.of(Box(0, 255, (4, 84, 84), "uint8"), Discrete(6))


class Subject:
    """A trainer on a device, and batches for it on the CPU."""

    def __init__(self, name, spaces, device, algo=None, network=None, collect=None, **keys):
        torch.manual_seed(0)
        layers = {"cnn": default_layers(spaces)} if images(spaces) else {}
        network = {"activation": "relu", **layers, **(network or {})}
        keys = {"compile": False, "precision": "float32", **keys}
        config = Config(env="Synthetic-v0", network=network, collect=collect or {}, **keys)
        algorithm = algorithms.find(name)
        settings = algorithm.settings(name=name, **algo or {})
        policy = algorithm.policy(settings, config, spaces).to(device)
        with torch.device(device):
            self.trainer = algorithm.make_trainer(settings, config, policy)
        self.gradient_steps = 0
        self._spaces, self._device, self._lstm = spaces, device, config.network.lstm
        if isinstance(table := algorithm.table(settings, config), Queue):
            self._shape = (config.collect.block_length + 1, config.collect.streams)
        else:
            self._shape = (table.window.rows, table.windows)

    def batch(self):
        shape, seen, action = self._shape, self._spaces.observation, self._spaces.action
        observation = torch.randn(*shape, *seen.shape)
        if seen.dtype == "uint8":
            observation = torch.randint(256, observation.shape, dtype=torch.uint8)
        ends = torch.rand(shape) < 0.01
        state = torch.zeros(1, shape[1], 2 * self._lstm) if self._lstm else None
        return Batch(
            inputs=Inputs({"observation": observation}, ends.roll(1, 0), None, state),
            action=(
                torch.randint(int(action.n), shape)
                if isinstance(action, Discrete)
                else torch.rand(*shape, *action.shape)
            ),
            reward=torch.randn(shape),
            is_step=~ends,
            terminated=ends,
            memory={"log_prob": torch.full(shape, -2.0)},
            weight=torch.ones(1, shape[1]),
        )

    def update(self, batch, progress=0.0):
        batch = mapped(batch, lambda tensor: tensor.to(self._device, non_blocking=True))
        update = self.trainer.update(batch, Clock(progress, self.gradient_steps, 0))
        self.gradient_steps += update.gradient_steps
        return update
