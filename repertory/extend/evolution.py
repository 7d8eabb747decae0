"""The settings, policy and population that evolutionary algorithms share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from repertory.config.schema import Config
from repertory.config.types import Fraction, NonNegative, Number, Positive, Size
from repertory.extend.interface import Clock, Policy, Settings, Situation, Trials, Update
from repertory.extend.settings import Schedule
from repertory.networks.distributions import ActionScale, Choices
from repertory.networks.mlp import MLP
from repertory.spaces.actions import is_bounded, parts_of
from repertory.spaces.agent import Spaces


class EvolutionSettings(Settings):
    """The keys of evolutionary algorithms: the population, its trials and its mutation."""

    population: Size = 64
    """Candidates in a generation."""
    trials: Size = 1
    """Episodes for each candidate, whose score is their mean return. All candidates of a generation
    play the same seeds."""
    mutation: Positive = 0.1
    """The standard deviation of the noise on each weight."""
    mutation_schedule: Schedule = "constant"
    """How `mutation` changes: `constant`, `linear` over the budget, or `multiplicative`."""
    mutation_decay: Fraction = 0.99
    """With the `multiplicative` schedule, the factor on `mutation` for each generation."""
    least_mutation: NonNegative = 0.01
    """The floor of both schedules."""
    give_up_after: Size | None = None
    """Ends a candidate's episode when its running return has reached no new maximum for this many
    steps. Leave it off where ending early would raise a bad candidate's score."""
    give_up_below: Number | None = None
    """Ends a candidate's episode when its running return falls below this."""

    def next_mutation(self, clock: Clock) -> float:
        """The scheduled `mutation` for the generation after the one that this update is about."""
        decayed = self.mutation_decay ** (clock.gradient_steps + 1)
        factors = {"constant": 1.0, "linear": 1 - clock.progress, "multiplicative": decayed}
        least = min(self.least_mutation, self.mutation)
        return max(self.mutation * factors[self.mutation_schedule], least)

    def table(self) -> Trials:
        """The `Trials` that these settings ask for."""
        return Trials(self.population, self.trials, self.give_up_after, self.give_up_below)


class EvolvedPolicy(Policy):
    """A deterministic policy for any actions. Candidates explore by differing in their weights."""

    def __init__(self, settings: EvolutionSettings, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        discrete, continuous = parts_of(spaces.action)
        self.choices = None if discrete is None else Choices(discrete)
        self.scale = None if continuous is None else ActionScale(continuous)
        size = sum(head.size for head in (self.choices, self.scale) if head)
        self.network = MLP(self.torso.size, size, config.network)
        is_squashed = np.False_ if continuous is None else is_bounded(continuous).ravel()
        self.is_squashed = nn.Buffer(torch.tensor(is_squashed), persistent=False)

    def decide(self, output: Tensor, mask: Tensor | None) -> Tensor:
        """The actions for the network's output, which has the discrete actions' logits first."""
        parts = []
        if self.choices:
            logits = self.choices.grid(output[:, : self.choices.size])
            parts.append(self.choices.legal(logits, mask).argmax(-1))
        if self.scale:
            unit = output[:, -self.scale.size :]
            parts.append(self.scale.to_env(torch.where(self.is_squashed, unit.tanh(), unit)))
        return parts[0] if len(parts) == 1 else torch.cat([parts[0].float(), parts[1]], dim=1)

    def exploit(self, situation: Situation) -> Tensor:
        return self.decide(self.network(situation.features), situation.mask)

    def explore(self, situation: Situation) -> dict[str, Tensor]:
        return {"action": self.exploit(situation)}


class Population(nn.Module, ABC):
    """What actors are sent for a generation, and from which they make its candidates by seeds."""

    def __init__(self, settings: EvolutionSettings, config: Config, policy: Policy) -> None:
        super().__init__()
        self.policy = policy
        self.mutation = nn.Buffer(torch.tensor(settings.mutation))
        """A buffer with the scale of the noise."""
        self.evolved = {name: p for name, p in policy.named_parameters() if p.requires_grad}
        """The policy's parameters by name, in the order in which a candidate has them."""
        self._sizes = [parameter.numel() for parameter in self.evolved.values()]
        self._seed = config.seed

    @abstractmethod
    def candidates(self, generation: int, numbers: Sequence[int]) -> Tensor:
        """These candidates' weights, [candidates, size], the same in whichever process asks."""

    def weights(self) -> Tensor:
        """The policy's weights, as one candidate."""
        return nn.utils.parameters_to_vector(self.evolved.values()).detach()

    @torch.no_grad()
    def set_weights(self, candidate: Tensor) -> None:
        """Gives the policy a candidate's weights."""
        parts = candidate.split_with_sizes(self._sizes)
        for parameter, part in zip(self.evolved.values(), parts, strict=True):
            parameter.copy_(part.view_as(parameter))

    def generator(self, generation: int, number: int) -> np.random.Generator:
        """A generator that is seeded by the run, the generation and this number."""
        return np.random.default_rng([self._seed, generation, number])

    def noise(self, rng: np.random.Generator) -> Tensor:
        """Standard normal noise of the size of a candidate."""
        noise = rng.standard_normal(sum(self._sizes), np.float32)
        return torch.from_numpy(noise).to(self.mutation.device)


class EvolutionTrainer(nn.Module, ABC):
    """The trainer of an algorithm whose table is `Trials`."""

    population: Population
    """What the actors are sent."""

    @abstractmethod
    def update(self, scores: Tensor, clock: Clock) -> Update:
        """Takes generation `clock.gradient_steps`'s scores, and leaves its winner in the policy."""


def all_at_once(policy: Policy, candidates: Tensor) -> Callable[[Situation], Tensor] | None:
    """Acts for stream i with candidate i, in one pass. None if they must take turns."""
    if type(policy) is not EvolvedPolicy or not policy.torso.only_joins:
        return None
    network = policy.network.with_weights(candidates)
    return lambda situation: policy.decide(network(situation.features), situation.mask)
