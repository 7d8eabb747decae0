"""A genetic algorithm over a network's weights, with elites and offspring by rank.

As in Such et al. 2017 (arXiv 1712.06567), a child is its parent plus Gaussian noise, and only the
best breed. Elites are scored again in each generation, so one lucky episode does not keep them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import repertory.extend as rx

_SHARES = (10, 5, 4, 3, 2, 1)


class GASettings(rx.EvolutionSettings):
    elites: rx.Whole | None = None
    offspring: list[rx.Whole] | None = None
    crossover: rx.Fraction = 0.0
    initial_scale: rx.Positive = 2.0

    @property
    def counts(self) -> tuple[int, list[int]]:
        """Elites, and the children of each rank. What is left out makes up the population."""
        if self.offspring is not None:
            rest = max(self.population - sum(self.offspring), 0)
            return rest if self.elites is None else self.elites, self.offspring
        elites = -(-self.population // 6) if self.elites is None else self.elites
        shares = np.cumsum([0, *_SHARES[: self.population]])
        bounds = np.ceil(shares * max(self.population - elites, 0) / shares[-1]).astype(int)
        return elites, np.diff(bounds).tolist()


def defaults(config: rx.Config, spaces: rx.Spaces) -> dict[str, Any]:
    return {
        "steps": 10_000_000,
        "algo": {"trials": 2},
        "network": {"hidden": [16]},
        "evaluation": {"every": 1},
    }


def table(settings: GASettings, config: rx.Config) -> rx.Trials:
    elites, offspring = settings.counts
    if elites + sum(offspring) != settings.population:
        raise rx.InputError(
            f"algo.elites is {elites} and algo.offspring adds up to {sum(offspring)}, which makes "
            f"{elites + sum(offspring)}, but algo.population is {settings.population}. Change one."
        )
    if len(offspring) > settings.population or not sum(offspring):
        raise rx.InputError(
            f"algo.offspring must give children to at least one rank, and to at most the "
            f"{settings.population} of algo.population, but is {offspring}."
        )
    return settings.table()


class Families(rx.Population):
    """The elites come first, and then the children of each parent, by its rank."""

    def __init__(self, settings: GASettings, config: rx.Config, policy: rx.EvolvedPolicy) -> None:
        super().__init__(settings, config, policy)
        self._elites, offspring = settings.counts
        self._ranks = np.repeat(np.arange(len(offspring)), offspring)
        self._crossover = settings.crossover
        self.parents = nn.Buffer(self.weights().repeat(max(self._elites, len(offspring)), 1))
        self.has_parents = nn.Buffer(torch.tensor(config.warm_start is not None))
        # Without parents, each layer is drawn as widely as torch would start it, times the scale.
        layers = [parameter.detach() for parameter in self.evolved.values()]
        widths = [layer.square().mean().sqrt().expand(layer.numel()) for layer in layers]
        self.spread = nn.Buffer(settings.initial_scale * torch.cat(widths))

    def candidates(self, generation: int, numbers: Sequence[int]) -> Tensor:
        return torch.stack([self._candidate(generation, number) for number in numbers])

    def _candidate(self, generation: int, number: int) -> Tensor:
        rng = self.generator(generation, number)
        if not self.has_parents:
            return self.spread * self.noise(rng)
        if number < self._elites:
            return self.parents[number]
        rank = self._ranks[number - self._elites]
        genes, others = self.parents[rank], self._ranks[self._ranks != rank]
        if len(others) and rng.random() < self._crossover:
            genes = torch.where(self.noise(rng) > 0, genes, self.parents[rng.choice(others)])
        return genes + self.mutation * self.noise(rng)


class GATrainer(rx.EvolutionTrainer):
    population: Families

    def __init__(self, settings: GASettings, config: rx.Config, policy: rx.EvolvedPolicy) -> None:
        super().__init__()
        self.settings = settings
        self.population = Families(settings, config, policy)

    def update(self, scores: Tensor, clock: rx.Clock) -> rx.Update:
        population = self.population
        # Stable, so that an elite keeps its place against a child that only equals it.
        best = scores.argsort(descending=True, stable=True)[: len(population.parents)]
        population.parents.copy_(population.candidates(clock.gradient_steps, best.tolist()))
        population.has_parents.fill_(True)
        population.set_weights(population.parents[0])
        used = population.mutation.clone()
        population.mutation.fill_(self.settings.next_mutation(clock))
        return rx.Update(1, {"mutation": used})


ALGORITHM = rx.Algorithm(
    settings=GASettings,
    defaults=defaults,
    table=table,
    policy=rx.EvolvedPolicy,
    trainer=GATrainer,
    scope="alone",
)
