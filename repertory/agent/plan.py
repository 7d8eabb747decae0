"""A run's plan: its config with every key filled in, and all that follows from that."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from torch import Tensor, nn

from repertory.agent.acting import CPU, Acting, State, actor_device
from repertory.agent.code_hashes import code_hashes
from repertory.config.draft import Draft
from repertory.config.schema import Config
from repertory.evaluation.play import Scores
from repertory.experience.layout import Layout
from repertory.experience.rows import Field, Rows, Window
from repertory.extend.graphs import is_static
from repertory.extend.interface import Algorithm, Buffer, Policy, Queue, Settings, Trials
from repertory.networks.features import Features
from repertory.networks.torso import state_size
from repertory.runs.folder import shard_id
from repertory.spaces.agent import Spaces
from repertory.transforms.hindsight.relabelling import ACHIEVED, goals_field
from repertory.transforms.symmetry import mirror_for
from repertory.v1 import experience_pb2 as pb
from repertory.v1.run_pb2 import RunSpec

_LEASE_MARGIN_SECONDS = 10


@dataclass(frozen=True, eq=False)
class Plan:
    config: Config
    spaces: Spaces
    algorithm: Algorithm
    settings: Settings
    read_plan: Callable[[str, str], "Plan"] | None = None
    """From the config and spaces of another run, whose policy plays in a game."""

    def objection(self, algorithm: Algorithm) -> str | None:
        """Why an algorithm cannot train on these spaces."""
        if algorithm.scope in ("context", "team"):
            return "trains several agents, and this has one"
        return algorithm.objection(self.spaces)

    def with_agents(self, draft: Draft) -> "Plan":
        """Checks the keys under `agents`, and fills in what follows from them."""
        problem = f"is for a game of several, and {self.config.env.id} has one. Remove it"
        given = self.config.agents.model_dump(exclude_defaults=True)
        draft.refuse_any({("agents", problem): given})
        return self

    @property
    def lone_plans(self) -> list["Plan"]:
        """For each policy that learns, as if its agent were alone."""
        return [self]

    def policy(self) -> nn.Module:
        """All that is published."""
        return self.lone_policy()

    def lone_policy(self) -> Policy:
        return self.algorithm.policy(self.settings, self.config, self.spaces)

    def trainer(self, policy: nn.Module) -> Any:
        return self.algorithm.make_trainer(self.settings, self.config, policy)

    def acting(self, policy: Any = None, *, on_device: bool = False) -> Acting:
        """It runs on the CPU, or `on_device` on `collect.device`, which only actors must have."""
        device = actor_device(self.config.collect.device) if on_device else CPU
        return Acting(policy or self.lone_policy(), self.spaces, None, device, self.is_replayed)

    @property
    def is_replayed(self) -> bool:
        """Lockstep stays with torch, so that a copy of an algorithm rounds as the original does."""
        config = self.config
        return bool(config.compile) and not config.lockstep and is_static(self.settings, config)

    def encoders(self, policy: Any) -> dict[str, Features]:
        """By what the names of their normalisers' statistics start with."""
        return {"": policy.features}

    def learning(self, policy: Any, saved: State) -> tuple[nn.Module, State]:
        """The part of a published policy that learns, and the same part of saved weights."""
        return policy, saved

    def load_frozen(self, policy: Any) -> None:
        """Reads the weights of the checkpoints that play too. Then they are the run's own."""

    def with_rewards(self, batch: Any, change: Callable[[Tensor, str], Tensor]) -> Any:
        """`change` is given each policy's rewards, and its prefix from `encoders`."""
        return replace(batch, reward=change(batch.reward, ""))

    @cached_property
    def moment_sizes(self) -> dict[str, int]:
        """The number of elements in each of the normaliser's statistics, by its name."""
        shapes = {field.name: field.shape for field in self.spaces.stored_fields}
        sizes = {name: math.prod(shapes[name]) for name in self.normalized_fields}
        return sizes | ({"return": 1} if self.config.normalize.rewards else {})

    def scored(self, scores: Scores) -> Scores:
        """With the returns that a run is judged by."""
        return scores

    def summed_up(self, agent_returns: Sequence[float]) -> dict[str, dict[str, float]]:
        """The means of a game's `agents` and `teams` by name, from [episodes, agents] in a row."""
        return {}

    @cached_property
    def decisions(self) -> tuple[Field, ...]:
        """What is stored of a policy's outputs."""
        return (self.spaces.action_field, *self.algorithm.memory)

    def spec(self, run_id: str, shard: int = 0) -> RunSpec:
        stores = self.collects
        return RunSpec(
            id=shard_id(run_id, shard),
            first_slot=shard * self.layout.slots if stores else 0,
            code=code_hashes(self.config),
            config=self.config.model_dump_json(),
            spaces=self.spaces.json,
            slots=self.layout.slots if stores else 0,
            tables=[self.layout.spec] if stores else [],
            lease_seconds=self.config.env.timeout + _LEASE_MARGIN_SECONDS,
            single_instance=self.config.env.single_instance,
            lockstep_seed=self.config.seed if self.config.lockstep else None,
        )

    @cached_property
    def table(self) -> Queue | Buffer | Trials:
        return self.algorithm.table(self.settings, self.config)

    @property
    def trials(self) -> Trials | None:
        """Such a run has no layout."""
        return self.table if isinstance(self.table, Trials) else None

    @property
    def collects(self) -> bool:
        """Its actors send experience to a table."""
        return self.trials is None and not self.algorithm.is_offline

    @property
    def mixes_demonstrations(self) -> bool:
        """They make half of each batch, so a fetch is the other half."""
        return bool(self.config.demonstrations) and self.collects and isinstance(self.table, Buffer)

    @cached_property
    def trial_groups(self) -> list[range]:
        """The candidates of each job. They never follow the actors, since rounding follows them."""
        assert self.trials is not None
        count, size = self.trials.candidates, self.config.collect.streams // self.trials.episodes
        return [range(i, min(i + max(size, 1), count)) for i in range(0, count, max(size, 1))]

    @cached_property
    def mirror(self) -> Callable[[Rows], None] | None:
        return mirror_for(self.config.symmetry, self.spaces)

    @property
    def past_frames(self) -> int:
        """The rows that every window starts with only so as to complete a stack of frames."""
        return self.spaces.stack.frames - 1 if self.spaces.stack else 0

    @property
    def state_size(self) -> int:
        return state_size(self.config.network)

    @cached_property
    def normalized_fields(self) -> list[str]:
        leaves = self.spaces.leaves if self.config.normalize.observations else ()
        return [leaf.name for leaf in leaves if leaf.is_normalized]

    @cached_property
    def layout(self) -> Layout:
        """Of each shard, which has an equal share of the slots, the budgets and every fetch."""
        collect, table, shards = self.config.collect, self.table, self.config.replay.shards
        assert not isinstance(table, Trials)
        round_rows = collect.streams // shards * collect.block_length
        if isinstance(table, Queue):
            sampler, window = pb.SAMPLER_FIFO, Window(collect.block_length)
            windows = collect.streams // shards
            limiter = pb.Limiter(ratio=1, band=(1 + table.max_lag) * round_rows)
        else:
            prioritized = self.config.replay.prioritized
            sampler = pb.SAMPLER_PRIORITIZED if prioritized else pb.SAMPLER_UNIFORM
            share = 2 if self.mixes_demonstrations else 1
            window, windows, ratio = (
                table.window,
                table.windows // shards // share,
                table.ratio / share,
            )
            # One fetch and one round is the least that cannot deadlock. A second of the larger
            # lets whichever side is slower work without a pause.
            costs = (windows * window.length, ratio * round_rows)
            limiter = pb.Limiter(
                ratio=ratio,
                warmup_steps=table.warmup_steps // shards,
                band=sum(costs) + max(costs),
            )
        window = replace(window, history=self.past_frames + window.history)
        state = Field("state", "float32", (math.ceil(self.state_size / window.length),))
        is_relabelled = self.config.replay.hindsight
        fields = [
            *self.spaces.stored_fields,
            self.decisions[0],
            Field("reward", "float32"),
            *self.decisions[1:],
            *([state] if self.state_size else []),
            *(
                goals_field(f)
                for f in self.spaces.stored_fields
                if is_relabelled and f.name == ACHIEVED
            ),
            Field("version", "uint32"),
            Field("flags", "uint8"),
        ]
        spec = pb.TableSpec(
            name="experience",
            fields=[pb.Field(name=f.name, dtype=f.dtype, shape=f.shape) for f in fields],
            window=pb.Window(**vars(window)),
            block_streams=collect.slot_streams,
            block_length=collect.block_length,
            sampler=sampler,
            max_rows=self.config.replay.rows // shards,
            max_bytes=self.config.replay.bytes // shards,
            limiter=limiter,
            fetch_windows=windows,
            in_arrival_order=not collect.balanced,
            compressed=self.config.replay.compressed,
        )
        return Layout(spec, collect.slots // shards)
