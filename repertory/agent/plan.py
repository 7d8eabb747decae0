"""A run's plan: its config with every key filled in, and all that follows from that.

Each policy that learns has a lone plan, which describes one of its agents as if that were the whole
environment, and lanes, which are the rows that such an agent would have stored. What works on those
serves one agent and a game alike.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from repertory.accelerate.choice import choose
from repertory.agent.acting import CPU, Acting, State, actor_device
from repertory.agent.batches import batch_of, first_states
from repertory.agent.code_hashes import code_hashes
from repertory.agent.modes import Mode, mode_of
from repertory.agent.own_transform import own_transform
from repertory.agent.table_spec import layout_of
from repertory.config.draft import Draft
from repertory.config.measures import INFO
from repertory.config.schema import Config
from repertory.errors import InputError
from repertory.evaluation.play import Scores
from repertory.experience.layout import Layout
from repertory.experience.rows import Array, Field, Rows
from repertory.extend.batch import Batch, TeamBatch
from repertory.extend.interface import Algorithm, Buffer, Policy, Queue, Settings, Trials
from repertory.extend.needs import Need
from repertory.extend.transform import LogTransform, Transform, TransformSpec
from repertory.networks.torso import state_size
from repertory.runs.folder import shard_id
from repertory.spaces.agent import CONTEXT, Observations, Spaces
from repertory.v1.run_pb2 import RunSpec

_LEASE_MARGIN_SECONDS = 10


@dataclass(frozen=True, eq=False)
class Plan(ABC):
    config: Config
    spaces: Spaces
    algorithm: Algorithm
    settings: Settings
    find_transforms: Callable[[Config], list[TransformSpec]]
    """Called only when they are needed, since playing a policy imports none."""
    origins: dict[str, str] = field(default_factory=dict, kw_only=True)
    """Where each key's value came from, by dotted key. Only `resolve` fills it in."""

    provides: ClassVar[Need]
    """ONE_AGENT or GAME."""

    @cached_property
    def table(self) -> Queue | Buffer | Trials:
        return self.algorithm.table(self.settings, self.config)

    @cached_property
    def mode(self) -> Mode:
        return mode_of(self.config, self.algorithm, self.table)

    @cached_property
    def layout(self) -> Layout:
        """A mode without batches has none."""
        return layout_of(self)

    @property
    def spare_fetches(self) -> float:
        """How many more fetches a learner that would idle may train on, for each that is due."""
        table = self.table
        if not (isinstance(table, Buffer) and self.mode.collects) or self.config.lockstep:
            return 0.0
        return max((table.max_ratio or 0) / table.ratio - 1, 0.0)

    def spec(self, run_id: str, shard: int = 0) -> RunSpec:
        spec = RunSpec(
            id=shard_id(run_id, shard),
            code=code_hashes(self.config),
            config=self.config.model_dump_json(),
            spaces=self.spaces.json,
            lease_seconds=self.config.env.timeout + _LEASE_MARGIN_SECONDS,
            single_instance=self.config.env.single_instance,
            lockstep_seed=self.config.seed if self.config.lockstep else None,
        )
        if self.mode.collects:
            spec.slots = self.layout.slots
            spec.first_slot = shard * self.layout.slots
            spec.tables.append(self.layout.spec)
        return spec

    @cached_property
    def transforms(self) -> list[TransformSpec]:
        """In the order in which they are applied."""
        return self.find_transforms(self.config)

    @property
    def log(self) -> TransformSpec | None:
        """The transform that brings logged experience."""
        return next((each for each in self.transforms if issubclass(each.kind, LogTransform)), None)

    @property
    def mixes_log(self) -> bool:
        """Half of each batch is logged experience, so a fetch is the other half."""
        return bool(self.log) and {Need.COLLECTING, Need.BUFFER} <= self.mode.provides

    @property
    def starts_from_clone(self) -> bool:
        """Whether a new policy first imitates the run's log, if there is one."""
        return isinstance(self.table, Queue) or self.config.starts_gently

    @cached_property
    def moment_sizes(self) -> dict[str, int]:
        """The number of elements in each of the normaliser's statistics, by its name."""
        sizes: dict[str, int] = {}
        for lone in self.lone_plans:
            own = dict(lone.normalized_fields)
            for _, transform in lone.new_transforms():
                if taken := sorted(own.keys() & transform.statistics.keys()):
                    raise InputError(f"transforms: two have a statistic {taken[0]}. Rename one.")
                own |= transform.statistics
            sizes |= {lone.prefix + name: size for name, size in own.items()}
        return sizes

    @cached_property
    def info_keys(self) -> list[str]:
        """The numbers in `info` that are stored with each step."""
        made = self.lone_plans[0].new_transforms()
        return sorted({key for _, transform in made for key in transform.info_keys})

    @property
    def past_frames(self) -> int:
        """The rows that every window starts with only so as to complete a stack of frames."""
        return self.spaces.stack.frames - 1 if self.spaces.stack else 0

    # The policies.

    @property
    @abstractmethod
    def lone_plans(self) -> Sequence["AgentPlan"]:
        """One for each policy that learns."""

    @abstractmethod
    def objection(self, algorithm: Algorithm) -> str | None:
        """Why an algorithm cannot train on these spaces."""

    @abstractmethod
    def policy(self) -> nn.Module:
        """A new instance of all that is published."""

    @abstractmethod
    def learning_policies(self, policy: Any) -> Sequence[Policy]:
        """The parts of a published policy that belong to the `lone_plans`."""

    @abstractmethod
    def trainer(self, policy: Any) -> Any: ...

    @abstractmethod
    def acting(self, policy: Any = None, *, on_device: bool = False) -> Acting:
        """Acts on the CPU, or `on_device` on `collect.device`, which only actors must have."""

    # The rows.

    @property
    @abstractmethod
    def decisions(self) -> tuple[Field, ...]:
        """What is stored of the policies' outputs, starting with an action."""

    @property
    @abstractmethod
    def state_size(self) -> int:
        """That of all recurrent states of one stream."""

    @property
    @abstractmethod
    def transform_fields(self) -> Sequence[Field]:
        """The columns that transforms add to a stored row."""

    @abstractmethod
    def lanes(self, rows: Rows) -> list[Rows]:
        """From [windows, rows], those of each lone plan: [windows * its agents, rows]."""

    @abstractmethod
    def store_fields(self, lanes: Sequence[Rows], rows: Rows) -> None:
        """Writes what transforms have filled in back to the rows that the lanes came from."""

    @abstractmethod
    def batch(
        self, windows: Rows, lanes: Sequence[Rows], weights: Array, device: torch.device
    ) -> Batch | TeamBatch:
        """What an update is given. Transforms may have changed the windows' `lanes`."""

    # Other players, and several returns. Without those there is nothing to do.

    def with_agents(self, draft: Draft) -> "Plan":
        """Checks the keys under `agents`, and fills in what follows from them."""
        return self

    def learning(self, policy: Any, saved: State) -> tuple[nn.Module, State]:
        """The part of a published policy that learns, and the same part of saved weights."""
        return policy, saved

    def load_frozen(self, policy: Any) -> None:  # noqa: B027
        """Reads the weights of the checkpoints that play too. Then they are the run's own."""

    @property
    def has_opponents(self) -> bool:
        """Whether any agent is ever played by something that this run does not train."""
        return False

    def own_agents(self, observations: Observations, is_contest: bool) -> Array:
        """The agents that the run's own policies play, in an evaluation if it `is_contest`."""
        return np.ones(1, np.bool_)

    def decided(self, action: Array) -> dict[str, Array]:
        """The `decisions` that stand for an action which no policy has chosen."""
        return {"action": action}

    def scored(self, scores: Scores) -> Scores:
        """The same scores, with the returns that a run is judged by."""
        return scores

    def agent_returns(self, last_rows: Rows) -> list[float]:
        """From the last rows of some episodes, [episodes, agents] as one list."""
        return []

    def summed_up(self, agent_returns: Sequence[float]) -> dict[str, dict[str, float]]:
        """The means of a game's `agents` and `teams` by name."""
        return {}

    def about_episodes(self, seeds: Sequence[int]) -> Mapping[str, Array]:
        """What a recording of an evaluation with these seeds says of who played."""
        return {}


@dataclass(frozen=True, eq=False)
class AgentPlan(Plan):
    """The plan of a run with one agent, or the lone plan of one policy in a game."""

    name: str = ""
    """In a game, its policy's."""
    prefix: str = ""
    """In a game, what the names of its columns and of its statistics start with."""

    provides = Need.ONE_AGENT

    @property
    def lone_plans(self) -> list["AgentPlan"]:
        return [self]

    def objection(self, algorithm: Algorithm) -> str | None:
        if algorithm.scope in ("context", "team"):
            return "trains several agents, and this has one"
        return algorithm.objection(self.spaces)

    def policy(self) -> Policy:
        policy = self.algorithm.policy(self.settings, self.config, self.spaces)
        policy.start_for(self.config)
        return policy

    def learning_policies(self, policy: Policy) -> list[Policy]:
        return [policy]

    def trainer(self, policy: Policy) -> Any:
        return self.algorithm.make_trainer(self.settings, self.config, policy)

    def acting(self, policy: Any = None, *, on_device: bool = False) -> Acting:
        device = actor_device(self.config.collect.device) if on_device else CPU
        return Acting(policy or self.policy(), self.spaces, None, device, self.is_traced(device))

    def is_traced(self, device: torch.device) -> bool:
        """Whether its policy explores by traced inference there."""
        return choose(self.config, self.settings, device).traced_inference

    @property
    def decisions(self) -> tuple[Field, ...]:
        return (self.spaces.action_field, *self.algorithm.memory)

    @property
    def state_size(self) -> int:
        return state_size(self.config.network)

    @cached_property
    def normalized_fields(self) -> dict[str, int]:
        """The sizes of the columns that are normalised, by name."""
        if not self.config.normalize.observations:
            return {}
        sizes: dict[str, int] = {}
        for prefix, spaces in (("", self.spaces), (CONTEXT, self.spaces.context)):
            if spaces:
                shapes = {each.name: each.shape for each in spaces.stored_fields}
                names = [leaf.name for leaf in spaces.leaves if leaf.is_normalized]
                sizes |= {prefix + name: math.prod(shapes[name]) for name in names}
        return sizes

    def new_transforms(self) -> list[tuple[TransformSpec, Transform]]:
        """An instance of each transform that works on one policy's lanes."""
        made = []
        for spec in self.transforms:
            if spec.reference:
                made.append((spec, own_transform(spec, self.config, self.spaces)))
            elif not issubclass(spec.kind, LogTransform):
                made.append((spec, spec.kind(self.config, self.spaces)))
        return made

    @cached_property
    def transform_fields(self) -> list[Field]:
        own = [each for _, transform in self.new_transforms() for each in transform.fields]
        return own + [Field(INFO + key, "float32") for key in self.info_keys]

    @cached_property
    def marks_rows(self) -> bool:
        """A transform may set the MARKED bit of `flags`."""
        return any(transform.has_hook("on_rows") for _, transform in self.new_transforms())

    @cached_property
    def batch_fields(self) -> list[str]:
        """The columns that transforms need on the learner's device."""
        readers = [each for _, each in self.new_transforms() if each.has_hook("on_batch")]
        names = [each.name for transform in readers for each in transform.fields]
        names += [INFO + key for key in self.info_keys]
        return [*names, "flags"] if self.marks_rows else names

    def lanes(self, rows: Rows) -> list[Rows]:
        return [rows]

    def store_fields(self, lanes: Sequence[Rows], rows: Rows) -> None:
        """Its lanes are the rows themselves."""

    def batch(
        self, windows: Rows, lanes: Sequence[Rows], weights: Array, device: torch.device
    ) -> Batch:
        return batch_of(lanes[0], first_states(lanes[0], self), weights, self, device)
