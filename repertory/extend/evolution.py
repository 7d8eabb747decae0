"""The settings, policy and random numbers that evolutionary algorithms share."""

from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from repertory.config.schema import Config
from repertory.config.types import AnyCase, Fraction, NonNegative, Number, Positive, Size
from repertory.extend.interface import Clock, Policy, Population, Settings, Situation, Trials
from repertory.networks.choices import Choices
from repertory.networks.distributions import ActionScale
from repertory.networks.mlp import MLP
from repertory.spaces.agent import Spaces, is_bounded


class EvolutionSettings(Settings):
    population: Size = 64
    trials: Size = 1
    mutation: Positive = 0.1
    mutation_schedule: Annotated[Literal["constant", "linear", "multiplicative"], AnyCase] = (
        "constant"
    )
    mutation_decay: Fraction = 0.99
    least_mutation: NonNegative = 0.01
    give_up_after: Size | None = None
    give_up_below: Number | None = None

    def next_mutation(self, clock: Clock) -> float:
        """For the generation after the one that this update is about."""
        factors = {
            "constant": 1.0,
            "linear": 1 - clock.progress,
            "multiplicative": self.mutation_decay ** (clock.gradient_steps + 1),
        }
        least = min(self.least_mutation, self.mutation)
        return max(self.mutation * factors[self.mutation_schedule], least)

    def table(self) -> Trials:
        return Trials(self.population, self.trials, self.give_up_after, self.give_up_below)


class EvolvedPolicy(Policy):
    """Deterministic: candidates differ in their weights, and need no other exploration."""

    def __init__(self, settings: EvolutionSettings, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        space = spaces.action
        self.head = ActionScale(space) if isinstance(space, Box) else Choices(space)
        self.network = MLP(self.torso.size, self.head.size, config.network)
        is_squashed = is_bounded(space).ravel() if isinstance(space, Box) else np.False_
        self.is_squashed = nn.Buffer(torch.tensor(is_squashed), persistent=False)

    def decide(self, output: Tensor, mask: Tensor | None) -> Tensor:
        if isinstance(self.head, Choices):
            return self.head.legal(self.head.grid(output), mask).argmax(-1)
        return self.head.to_env(torch.where(self.is_squashed, output.tanh(), output))

    def exploit(self, situation: Situation) -> Tensor:
        return self.decide(self.network(situation.features), situation.mask)

    def explore(self, situation: Situation) -> dict[str, Tensor]:
        return {"action": self.exploit(situation)}


class Mutants(Population):
    """Candidates are made from seeds, so that only their parents' weights travel."""

    policy: EvolvedPolicy

    def __init__(self, settings: EvolutionSettings, config: Config, policy: EvolvedPolicy) -> None:
        super().__init__()
        self.policy = policy
        self.mutation = nn.Buffer(torch.tensor(settings.mutation))
        self.evolved = {name: p for name, p in policy.named_parameters() if p.requires_grad}
        self._seed = config.seed

    def generator(self, generation: int, number: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, generation, number])

    def noise(self, rng: np.random.Generator) -> Tensor:
        size = sum(parameter.numel() for parameter in self.evolved.values())
        return torch.from_numpy(rng.standard_normal(size, np.float32)).to(self.mutation.device)

    def players(self, candidates: Tensor) -> Callable[[Situation], Tensor] | None:
        policy = self.policy
        if not policy.torso.only_joins:
            return None
        network = policy.network.with_weights(candidates)
        return lambda situation: policy.decide(network(situation.features), situation.mask)
