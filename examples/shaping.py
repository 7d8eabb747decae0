"""Potential-based reward shaping (Ng et al. 1999) for MountainCar: a bonus for gaining energy."""

from dataclasses import replace

import torch

import repertory.extend as rx


class Energy(rx.Transform):
    def __init__(self, config, spaces, weight=10_000.0):
        super().__init__(config, spaces)
        self.weight = weight

    def on_batch(self, batch, clock):
        # Tensors are [rows, windows], and row t + 1 is what followed the action of row t.
        position, velocity = batch.inputs.observations["observation"].unbind(-1)
        height = torch.sin(3 * position) - 1  # The flag is near 0.
        energy = 0.0025 * height / 3 + velocity**2 / 2
        potential = torch.where(batch.terminated, 0, self.weight * energy)
        reward = batch.reward.clone()
        reward[:-1] += self.config.algo.gamma * potential[1:] - potential[:-1]
        return replace(batch, reward=reward)
