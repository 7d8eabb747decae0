"""Evolution strategies (Salimans et al. 2017, arXiv 1703.03864).

Candidates come in mirrored pairs around the policy, and Adam moves it toward those that rank high.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import repertory.extend as rx


class ESSettings(rx.EvolutionSettings):
    learning_rate: rx.Positive = 0.03
    """Adam's learning rate."""
    weight_decay: rx.NonNegative = 0.005
    """The weight of an L2 penalty on the policy's weights."""


def defaults(config: rx.Config, spaces: rx.Spaces) -> dict[str, Any]:
    return {
        "steps": 10_000_000,
        "network": {"hidden": [32]},
        "normalize": {"observations": True},
        "evaluation": {"every": 1},
    }


def table(settings: ESSettings, config: rx.Config) -> rx.Trials:
    if settings.population % 2:
        raise rx.InputError(
            f"algo.population is {settings.population}, but candidates come in mirrored pairs. "
            "Make it even."
        )
    return settings.table()


def centered_ranks(scores: Tensor) -> Tensor:
    """From -0.5 for the lowest to 0.5 for the highest. Equal scores share their mean rank."""
    ordered = scores.sort().values
    below, up_to = (torch.searchsorted(ordered, scores, right=right) for right in (False, True))
    return (below + up_to - 1) / (2 * (len(scores) - 1)) - 0.5


def make_policy(settings: ESSettings, config: rx.Config, spaces: rx.Spaces) -> rx.EvolvedPolicy:
    """Starts with small outputs. If one action led by far, no mutation would change a score."""
    policy = rx.EvolvedPolicy(settings, config, spaces)
    policy.network.orthogonal_(output_gain=0.01)
    return policy


class MirroredPopulation(rx.Population):
    """Candidate 2i adds the i-th noise to the policy, and 2i + 1 subtracts it."""

    def direction(self, generation: int, pair: int) -> Tensor:
        return self.noise(self.generator(generation, pair))

    def candidates(self, generation: int, numbers: Sequence[int]) -> Tensor:
        steps = torch.stack([(-1) ** n * self.direction(generation, n // 2) for n in numbers])
        return self.weights() + self.mutation * steps


class ESTrainer(rx.EvolutionTrainer):
    population: MirroredPopulation

    def __init__(self, settings: ESSettings, config: rx.Config, policy: rx.EvolvedPolicy) -> None:
        super().__init__()
        self.settings = settings
        self.population = MirroredPopulation(settings, config, policy)
        evolved = self.population.evolved.values()
        self.optimizer = rx.Adam(evolved, max_norm=None, weight_decay=settings.weight_decay)

    def update(self, scores: Tensor, clock: rx.Clock) -> rx.Update:
        population, ranks = self.population, centered_ranks(scores)
        # Algorithm 1, with ranks for returns: the noise, weighted by how much better it did.
        ascent = torch.zeros_like(population.weights())
        for pair, gain in enumerate((ranks[::2] - ranks[1::2]).tolist()):
            ascent.add_(population.direction(clock.gradient_steps, pair), alpha=gain)
        used = population.mutation.clone()
        self.optimizer.step(-ascent / (len(scores) * used), self.settings.learning_rate)
        population.mutation.fill_(self.settings.next_mutation(clock))
        return rx.Update(1, {"mutation": used, "gradient_norm": self.optimizer.gradient_norm})


ALGORITHM = rx.Algorithm(
    settings=ESSettings,
    defaults=defaults,
    table=table,
    policy=make_policy,
    trainer=ESTrainer,
    scope="alone",
)
