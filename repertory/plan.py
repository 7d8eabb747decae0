"""A run's plan: its config with every key filled in, and all that follows from that."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from repertory import algorithms
from repertory.algorithms.interface import Algorithm, Buffer, Policy, Queue, Settings, Trainer
from repertory.config.draft import Draft, merged
from repertory.config.schema import Config
from repertory.errors import InputError
from repertory.layout import Layout
from repertory.machine import usable_cores
from repertory.networks.cnn import default_layers, images
from repertory.pairing import check_keys, check_spaces
from repertory.rows import Field, Rows, Window
from repertory.spaces import Spaces
from repertory.symmetry import mirror_for
from repertory.user_code import add_import_path
from repertory.v1 import experience_pb2 as pb
from repertory.v1.run_pb2 import RunSpec

_LEASE_MARGIN_SECONDS = 10
_DEFAULT_STEPS = 1_000_000


@dataclass(frozen=True, eq=False)
class Plan:
    config: Config
    spaces: Spaces
    algorithm: Algorithm
    settings: Settings

    @classmethod
    def resolve(
        cls, draft: Draft, spaces: Spaces, slot_streams: int | None = None, resumed: bool = False
    ) -> Self:
        """`slot_streams` is the size of a vector environment that cannot be given another.

        A `resumed` run has its defaults filled in, and must not get those of a later release.
        """
        given = draft.config()
        algorithm = checked_algorithm(draft)
        check_spaces(given, algorithm, spaces)
        config = given if resumed else draft.config(_defaults(given, algorithm, spaces))
        settings = _settings(draft, algorithm, config)
        filled = {"algo": settings.model_dump(), **_grouping(draft, config, slot_streams)}
        config = Config.model_validate(merged(config.model_dump(), filled))
        plan = cls(config, spaces, algorithm, settings)
        check_keys(draft, config, plan.table, spaces)
        plan.layout.validate()
        return plan

    @classmethod
    def from_json(cls, config_json: str, spaces_json: str) -> Self:
        """A plan that was resolved before, from a spec or a checkpoint."""
        draft = Draft(json.loads(config_json))
        config = draft.config()
        algorithm = checked_algorithm(draft)
        settings = _settings(draft, algorithm, config)
        return cls(config, Spaces.from_json(spaces_json), algorithm, settings)

    def policy(self) -> Policy:
        return self.algorithm.policy(self.settings, self.config, self.spaces)

    def trainer(self, policy: Policy) -> Trainer:
        return self.algorithm.trainer(self.settings, self.config, policy)

    def spec(self, run_id: str) -> RunSpec:
        return RunSpec(
            id=run_id,
            config=self.config.model_dump_json(),
            spaces=self.spaces.json,
            slots=self.layout.slots,
            tables=[self.layout.spec],
            lease_seconds=self.config.env.timeout + _LEASE_MARGIN_SECONDS,
            lockstep_seed=self.config.seed if self.config.lockstep else None,
        )

    @cached_property
    def table(self) -> Queue | Buffer:
        return self.algorithm.table(self.settings, self.config)

    @cached_property
    def mirror(self) -> Callable[[Rows], None] | None:
        return mirror_for(self.config.symmetry, self.spaces)

    @property
    def past_frames(self) -> int:
        """The rows that every window starts with only so as to complete a stack of frames."""
        return self.spaces.stack.frames - 1 if self.spaces.stack else 0

    @property
    def state_size(self) -> int:
        return 2 * (self.config.network.lstm or 0)

    @cached_property
    def normalized_fields(self) -> list[str]:
        leaves = self.spaces.leaves if self.config.normalize.observations else ()
        return [leaf.name for leaf in leaves if leaf.is_normalized]

    @cached_property
    def layout(self) -> Layout:
        collect, table = self.config.collect, self.table
        round_rows = collect.streams * collect.block_length
        if isinstance(table, Queue):
            sampler, window, windows = (
                pb.SAMPLER_FIFO,
                Window(collect.block_length),
                collect.streams,
            )
            limiter = pb.Limiter(ratio=1, band=(1 + table.max_lag) * round_rows)
        else:
            prioritized = self.config.replay.prioritized
            sampler = pb.SAMPLER_PRIORITIZED if prioritized else pb.SAMPLER_UNIFORM
            window, windows = table.window, table.windows
            # One fetch and one round is the least that cannot deadlock. A second of the larger
            # lets whichever side is slower work without a pause.
            costs = (windows * window.length, table.ratio * round_rows)
            limiter = pb.Limiter(
                ratio=table.ratio, warmup_steps=table.warmup_steps, band=sum(costs) + max(costs)
            )
        window = replace(window, history=self.past_frames + window.history)
        state = Field("state", "float32", (math.ceil(self.state_size / window.length),))
        fields = [
            *self.spaces.stored_fields,
            self.spaces.action_field,
            Field("reward", "float32"),
            *self.algorithm.memory,
            *([state] if self.state_size else []),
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
            max_rows=self.config.replay.rows,
            max_bytes=self.config.replay.bytes,
            limiter=limiter,
            fetch_windows=windows,
        )
        return Layout(spec, collect.slots)


def checked_algorithm(draft: Draft) -> Algorithm:
    """The draft's algorithm, after checking all of its settings that need no spaces."""
    given = draft.config()
    add_import_path(given.env.import_path)
    try:
        algorithm = algorithms.find(given.algo.name)
    except InputError as error:
        raise InputError(f"{draft.place('algo.name')}{error}") from None
    _settings(draft, algorithm, given)
    return algorithm


def _settings(draft: Draft, algorithm: Algorithm, config: Config) -> Settings:
    keys = {"name": config.algo.name, **config.algo.model_dump(exclude_unset=True)}
    return draft.validate(algorithm.settings, keys, "algo.")


def _defaults(given: Config, algorithm: Algorithm, spaces: Spaces) -> dict[str, Any]:
    defaults = {"steps": _DEFAULT_STEPS, **algorithm.defaults(given, spaces)}
    if images(spaces) and not given.network.module:
        network = {"cnn": default_layers(spaces), "activation": "relu"}
        defaults = merged({"network": network}, defaults)
    if given.episodes or given.seconds:
        del defaults["steps"]
    return defaults


def _grouping(draft: Draft, config: Config, slot_streams: int | None) -> dict[str, Any]:
    """How streams are grouped into slots. Of the two numbers, a default yields to a choice."""
    given = draft.config()
    chosen = given.collect.model_fields_set
    streams, slots = config.collect.streams, config.collect.slots
    if config.env.single_instance:
        for key, value, only in (
            ("collect.streams", streams if "streams" in chosen else None, slot_streams or 1),
            ("collect.slots", slots if "slots" in chosen else None, 1),
        ):
            if value not in (None, only):
                raise InputError(
                    f"{draft.place(key)}{key} must be {only} with env.single_instance. Remove it."
                )
        only_copy = {"streams": slot_streams or 1, "slots": 1}
        return {"collect": only_copy, "evaluation": {"episodes": 0}}
    if slot_streams:
        streams = streams if "streams" in chosen else slots * slot_streams
        slots = slots if "slots" in chosen else max(streams // slot_streams, 1)
        if streams != slots * slot_streams:
            raise InputError(
                f"{draft.place('collect.streams')}{config.env.id} is a vector environment of "
                f"{slot_streams} copies, so collect.streams must be {slot_streams} times "
                "collect.slots. Change it, or let the factory take a `num_envs` argument."
            )
    elif "slots" not in chosen:
        most = slots if config.lockstep else max(slots, usable_cores())
        slots = max(count for count in range(1, most + 1) if streams % count == 0)
    elif "streams" not in chosen:
        streams += -streams % slots
    elif streams % slots:
        raise InputError(
            f"{draft.place('collect.slots')}collect.slots is {slots}, which does not divide "
            f"collect.streams, {streams}. Change one of them."
        )
    return {"collect": {"streams": streams, "slots": slots}}
