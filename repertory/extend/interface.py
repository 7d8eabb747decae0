"""What an algorithm gives the services, and what it gets from them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor, nn

from repertory.config.schema import Config
from repertory.config.types import Fraction, Section
from repertory.errors import InputError
from repertory.experience.rows import Field, Window
from repertory.extend.batch import REPEATS, Batch, Inputs
from repertory.networks.features import Features
from repertory.networks.mlp import MLP
from repertory.networks.scaling import Scaling
from repertory.networks.torso import Torso
from repertory.spaces.agent import Spaces


@dataclass(frozen=True)
class Clock:
    """Where the run stands before an update. It continues over a resume."""

    progress: float
    """The share of the run's budget that is spent, from 0 to 1."""
    gradient_steps: int
    """The gradient steps so far."""
    env_steps: int
    """The environment steps so far."""
    corrected_share: float = 0.0
    """The share of the latest of those on which an operator or a safety filter stepped in."""
    spare_gradient_steps: int = 0
    """Those of `gradient_steps` that the learner took only because it had time to spare."""
    is_spare: bool = False
    """Whether this update is such a one."""

    @property
    def due_gradient_steps(self) -> int:
        """The others. A schedule that goes by them does not depend on the learner's speed."""
        return self.gradient_steps - self.spare_gradient_steps


class Settings(Section):
    """The keys under `algo`, as a pydantic model. An algorithm's subclass adds its own."""

    name: str
    """A built-in algorithm, `auto` to have one chosen, or your own as `file.py:name`."""
    gamma: Fraction = 0.99
    """The discount factor."""


@dataclass(frozen=True)
class Queue:
    """On-policy experience: each batch is some rollouts, and is trained on once.

    A rollout has `collect.block_length` rows, and one more to bootstrap from. A batch has one for
    each of `collect.streams`, unless `collect.rollouts` says fewer.
    """

    max_lag: int
    """How many batches the actors may collect ahead of the learner."""
    balanced: bool = True
    """The streams give their rollouts in turn. Otherwise they come from whichever are ready, may
    end in padding, and may be older than `max_lag`."""
    shortest_rollout: int | None = None
    """More copies shorten the default rollouts, down to this. With None that is 16 steps if the
    algorithm has a `critic` to bootstrap from, and otherwise they keep their length."""


@dataclass(frozen=True)
class Buffer:
    """Off-policy experience: each batch is drawn from all that is stored."""

    window: Window
    """The rows of one sample. With a recurrent network, its stride must be its length."""
    windows: int
    """How many windows make a batch."""
    ratio: float
    """Rows trained on per step collected."""
    warmup_steps: int
    """Steps that are collected before the first update."""
    shortest_block: int = 1
    """More copies shorten the default `collect.block_length`, but not below this."""
    max_ratio: float | None = None
    """A learner that would idle trains on more rows per step than `ratio`, up to this."""


@dataclass(frozen=True)
class Trials:
    """No experience is stored. Each update takes the scores of one generation of candidates."""

    candidates: int
    """Candidates in a generation."""
    episodes: int
    """Episodes for each candidate, whose score is their mean return."""
    give_up_after: int | None = None
    """Ends an episode whose return has reached no new height for this many steps."""
    give_up_below: float | None = None
    """Ends an episode whose return falls below this."""


@dataclass(frozen=True)
class Update:
    """What a trainer reports of one batch."""

    gradient_steps: int
    """How many gradient steps it took."""
    metrics: dict[str, Tensor]
    """Scalar tensors, which stay on the device until they are logged."""
    errors: Tensor | None = None
    """The size of the error on each window. Only `replay.prioritized` needs it."""


@dataclass(slots=True)
class Situation:
    """Some streams that each need an action. Every tensor is [streams, ...]."""

    features: Tensor
    """What the policy's torso has made of the observations."""
    mask: Tensor | None
    """The legal discrete actions, if the environment names them."""
    stream: Tensor
    """Each stream's number within the run."""
    scratch: Tensor
    """Floats that `explore` may write for its next step. They are 0 when an episode starts."""


class Policy(nn.Module, ABC):
    """What actors run. Its heads take `self.torso.size` features.

    Its state dict is what actors are sent, so a schedule that acting needs belongs in a buffer.
    """

    scratch_size = 0
    """How many floats it wants as the `scratch` of each stream."""

    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__()
        normalizes, hidden = config.normalize.observations, config.network.critic_only
        self.features = Features(spaces, normalizes, hidden, Scaling.of(config))
        self.torso = Torso(self.features.spaces, self.features, config.network)

    @abstractmethod
    def explore(self, situation: Situation) -> dict[str, Tensor]:
        """An `action`, and a value for each field of the algorithm's `memory`.

        Discrete actions count from 0. Continuous ones are in the space's units, and are clipped
        afterwards.
        """

    @abstractmethod
    def exploit(self, situation: Situation) -> Tensor:
        """The best actions that it knows."""

    def start_for(self, config: Config) -> None:
        """Gives a new policy the first behaviour that its run needs, by the next two methods."""
        if config.residual:
            self.start_as_residual()
        if config.starts_gently:
            self.start_gently()

    def start_as_residual(self) -> None:
        """Makes the middle of the range its best action, which adds nothing to a controller's.

        Override it unless the head is an MLP named `network`, whose outputs of 0 mean that.
        """
        if not isinstance(head := getattr(self, "network", None), MLP):
            raise InputError(
                f"controller.residual starts the policy at zero, and {type(self).__name__} has no "
                "MLP named `network`. Give it one, or its own `start_as_residual`."
            )
        head.zero_outputs_()

    def start_gently(self) -> None:
        """Has a new policy explore near its best actions from the start, and never at random.

        It is called where actions may reach hardware, before any weights are loaded or cloned.
        """

    def appraise(self, situation: Situation, action: Tensor) -> dict[str, Tensor]:
        """The actions' `log_prob` and `value` for `act_batch`, as far as it knows them."""
        return {}

    def encode(self, inputs: Inputs) -> Tensor:
        """The features of a batch's rows, [rows * windows, torso.size], with gradients.

        Those of `network.critic_only` follow, and an MLP of the policy's ignores them.
        """
        return self.unroll(inputs, self.torso)[0]

    def unroll(self, inputs: Inputs, torso: Torso) -> tuple[Tensor, Tensor | None]:
        """The features by any copy of the torso, and the recurrent state after the rows."""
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
    """All that the services need of an algorithm. Its functions may raise `InputError`."""

    settings: type[Settings]
    """The model of its keys under `algo`."""
    table: Callable[[Any, Config], Queue | Buffer | Trials]
    """Says what a batch is, given its settings and the config."""
    policy: Callable[[Any, Config, Spaces], Policy]
    """Makes the policy from its settings, the config and the spaces."""
    trainer: Callable[..., nn.Module]
    """Makes a `Trainer`, or for `Trials` an `EvolutionTrainer`, on the learner's device. It gets
    the settings, the config, the policy, and what `critic` made if there is one."""
    critic: Callable[[Any, Config, Any], Any] | None = None
    """Makes the heads that only the learner needs, from the settings, the config and the policy."""
    defaults: Callable[[Config, Spaces], Mapping[str, Any]] = lambda config, spaces: {}
    """Gives nested values for the keys that the user has left out of this config."""
    for_brief_rollouts: Mapping[str, Any] = field(default_factory=dict)
    """Defaults under `algo` for when many copies have shortened its rollouts below 32 steps."""
    spare_factor: float | None = None
    """Makes the default of `algo.max_updates_per_step` so many times `algo.updates_per_step`,
    unless `defaults` gives one."""
    memory: tuple[Field, ...] = ()
    """A field for each thing that `explore` wants stored beside the action."""
    objection: Callable[[Spaces], str | None] = lambda spaces: None
    """Says why it cannot work with these spaces, in words that follow its name, or gives None."""
    is_offline: bool = False
    """Whether its `Buffer` holds only logged episodes, and `steps` counts gradient steps."""
    uses_rewards: bool = True
    """Whether its logs must have rewards, and say how their episodes ended."""
    scope: Literal["alone", "agent", "context", "team"] = "agent"
    """How it trains a game. With `agent`, each policy has a trainer that sees what its agents see.
    With `context`, a `ContextEncoder` gives it the whole game too. With `team`, one trainer gets
    each policy with its number of agents, and a `TeamBatch`. With `alone`, games are refused."""
    discounts_by_length: bool = False
    """Whether the default `gamma` follows the length of the episodes, for continuous or mixed
    actions. One that `defaults` gives is the least that it can be."""

    def make_trainer(self, settings: Settings, config: Config, policy: Any) -> Any:
        """Calls `critic`, if there is one, and then `trainer`."""
        critic = [self.critic(settings, config, policy)] if self.critic else []
        return self.trainer(settings, config, policy, *critic)
