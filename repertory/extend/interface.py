"""What an algorithm gives the services, and what it gets from them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from repertory.config.schema import Config
from repertory.config.types import Fraction, Section
from repertory.experience.rows import Field, Window
from repertory.extend.batch import REPEATS, Batch, Inputs
from repertory.networks.features import Features
from repertory.networks.scaling import Scaling
from repertory.networks.torso import Torso
from repertory.spaces.agent import Spaces


@dataclass(frozen=True)
class Clock:
    """Where the run stands before an update. It continues over a resume."""

    progress: float
    """From 0 to 1 over the run's budget."""
    gradient_steps: int
    env_steps: int


class Settings(Section):
    """The keys under `algo`. An algorithm adds its own."""

    name: str
    gamma: Fraction = 0.99


@dataclass(frozen=True)
class Queue:
    """On-policy experience: each batch is `collect.streams` rollouts, and is trained on once."""

    max_lag: int
    """How many batches the actors may collect ahead of the learner."""
    balanced: bool = True
    """Each stream gives one rollout to each batch. Otherwise they come from whichever are ready,
    may end in padding, and may be a little older than `max_lag`."""


@dataclass(frozen=True)
class Buffer:
    """Off-policy experience: each batch is drawn from all that is stored."""

    window: Window
    """With a memory, its stride must be its length."""
    windows: int
    """How many make a batch."""
    ratio: float
    """Rows trained on per step collected."""
    warmup_steps: int


@dataclass(frozen=True)
class Trials:
    """No experience is stored. Each update takes the scores of one generation of candidates."""

    candidates: int
    episodes: int
    """For each candidate. Its score is their mean return."""
    give_up_after: int | None = None
    """Ends an episode whose return has reached no new height for this many steps."""
    give_up_below: float | None = None


@dataclass(frozen=True)
class Update:
    gradient_steps: int
    metrics: dict[str, Tensor]
    """Scalars. They stay on the device until they are logged."""
    errors: Tensor | None = None
    """How wrong it was about each window. A prioritised buffer makes priorities of these."""


@dataclass(slots=True)
class Situation:
    """Some streams that each need an action. Every tensor is [streams, ...]."""

    features: Tensor
    mask: Tensor | None
    stream: Tensor
    """Each one's number within the run."""
    scratch: Tensor
    """Zero when an episode starts. What `explore` writes into it is there at the next step."""


class Policy(nn.Module, ABC):
    """What actors run. Its state dict is what is published, so it holds all that acting needs."""

    scratch_size = 0

    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__()
        normalizes, hidden = config.normalize.observations, config.network.critic_only
        self.features = Features(spaces, normalizes, hidden, Scaling.of(config))
        self.torso = Torso(self.features.spaces, self.features, config.network)

    @abstractmethod
    def explore(self, situation: Situation) -> dict[str, Tensor]:
        """An `action`, and a value for each of the algorithm's `memory`."""

    @abstractmethod
    def exploit(self, situation: Situation) -> Tensor:
        """The best actions that it knows."""

    def appraise(self, situation: Situation, action: Tensor) -> dict[str, Tensor]:
        """For `act_batch`: the actions' `log_prob` and `value`, if it knows them."""
        return {}

    def encode(self, inputs: Inputs) -> Tensor:
        """The features that it had or would have had, [rows * windows, torso.size].

        Those of `network.critic_only` follow. An MLP of the policy's passes over them.
        """
        return self.unroll(inputs, self.torso)[0]

    def unroll(self, inputs: Inputs, torso: Torso) -> tuple[Tensor, Tensor | None]:
        """Like `encode`, through any copy of the torso. It also gives the state after the rows."""
        flat = {name: leaf.flatten(0, 1) for name, leaf in inputs.observations.items()}
        features, state = torso.embed(self.features.forward(flat)), None
        if inputs.state is not None:
            repeats = inputs.observations.get(REPEATS)
            features, after = torso.recall(features, inputs.is_first, inputs.state[0], repeats)
            state = after[None]
        if hidden := self.features.critic_only:
            features = torch.cat([features, *hidden.forward(flat).values()], dim=1)
        return features, state


class Trainer(nn.Module, ABC):
    """What the learner runs. Its state dict, which must hold the policy, is checkpointed."""

    @abstractmethod
    def update(self, batch: Batch, clock: Clock) -> Update:
        """Trains on one batch."""


@dataclass(frozen=True, kw_only=True)
class Algorithm:
    settings: type[Settings]
    table: Callable[[Any, Config], Queue | Buffer | Trials]
    """From its settings and the config."""
    policy: Callable[[Any, Config, Spaces], Policy]
    """From its settings, the config and the spaces."""
    trainer: Callable[..., nn.Module]
    """A Trainer, or for Trials an EvolutionTrainer. It is made on the learner's device, from its
    settings, the config, its policy, and what `critic` made if there is one."""
    critic: Callable[[Any, Config, Any], Any] | None = None
    """From its settings, the config and its policy: the heads that only the learner needs."""
    defaults: Callable[[Config, Spaces], Mapping[str, Any]] = lambda config, spaces: {}
    """Values for the keys that the user has left out of this config."""
    memory: tuple[Field, ...] = ()
    objection: Callable[[Spaces], str | None] = lambda spaces: None
    """Why it cannot work with these spaces, to follow its name in a sentence."""
    is_offline: bool = False
    """Its Buffer is filled with `demonstrations` alone, and `steps` counts its gradient steps."""
    uses_rewards: bool = True
    """If not, its logs need no rewards, and need not say how their episodes ended."""
    scope: Literal["alone", "agent", "context", "team"] = "agent"
    """In a game, each policy has a trainer that sees what its agents see, or their `context` too.
    A `team` has one trainer, which gets each policy with its number of agents, and TeamBatches.
    One for an agent that is `alone` takes no game."""

    def make_trainer(self, settings: Settings, config: Config, policy: Any) -> Any:
        critic = [self.critic(settings, config, policy)] if self.critic else []
        return self.trainer(settings, config, policy, *critic)
