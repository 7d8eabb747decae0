"""A run's plan: its config with every key filled in, and all that follows from that."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from repertory import algorithms
from repertory.algorithms.interface import Algorithm, Policy, Queue, Settings
from repertory.config.draft import Draft, merged
from repertory.config.schema import Config
from repertory.errors import InputError
from repertory.layout import Layout
from repertory.machine import usable_cores
from repertory.rows import Field, Window
from repertory.spaces import Spaces
from repertory.v1 import experience_pb2 as pb
from repertory.v1.run_pb2 import RunSpec

_LEASE_MARGIN_SECONDS = 10


@dataclass(frozen=True, eq=False)
class Plan:
    config: Config
    spaces: Spaces
    algorithm: Algorithm
    settings: Settings

    @classmethod
    def resolve(cls, draft: Draft, spaces: Spaces, slot_streams: int | None = None) -> Self:
        """`slot_streams` is the size of a vector environment that cannot be given another."""
        given = draft.config()
        algorithm = checked_algorithm(draft)
        _check_pairing(given, algorithm, spaces)
        defaults = dict(algorithm.defaults(spaces))
        if given.episodes or given.seconds:
            defaults.pop("steps", None)
        config = draft.config(defaults)
        settings = draft.validate(algorithm.settings, config.algo.model_dump(), "algo.")
        filled = {"algo": settings.model_dump(), **_grouping(draft, config, slot_streams)}
        config = Config.model_validate(merged(config.model_dump(), filled))
        plan = cls(config, spaces, algorithm, settings)
        plan.layout.validate()
        return plan

    @classmethod
    def from_json(cls, config_json: str, spaces_json: str) -> Self:
        """A plan that was resolved before, from a spec or a checkpoint."""
        draft = Draft(json.loads(config_json))
        config = draft.config()
        algorithm = algorithms.find(config.algo.name)
        settings = draft.validate(algorithm.settings, config.algo.model_dump(), "algo.")
        return cls(config, Spaces.from_json(spaces_json), algorithm, settings)

    def policy(self) -> Policy:
        return self.algorithm.policy(self.settings, self.config, self.spaces)

    def spec(self, run_id: str) -> RunSpec:
        return RunSpec(
            id=run_id,
            config=self.config.model_dump_json(),
            spaces=self.spaces.json,
            slots=self.layout.slots,
            tables=[self.layout.spec],
            lease_seconds=self.config.env.timeout + _LEASE_MARGIN_SECONDS,
        )

    @cached_property
    def normalized_fields(self) -> list[str]:
        leaves = self.spaces.leaves if self.config.normalize.observations else ()
        return [leaf.name for leaf in leaves if leaf.is_normalized]

    @cached_property
    def layout(self) -> Layout:
        collect, table = self.config.collect, self.algorithm.table(self.settings)
        round_rows = collect.streams * collect.block_length
        if isinstance(table, Queue):
            sampler, window, windows = (
                pb.SAMPLER_FIFO,
                Window(collect.block_length),
                collect.streams,
            )
            limiter = pb.Limiter(ratio=1, band=(1 + table.max_lag) * round_rows)
        else:
            sampler, window, windows = pb.SAMPLER_UNIFORM, table.window, table.windows
            # One fetch and one round is the least that cannot deadlock. A second of the larger
            # lets whichever side is slower work without a pause.
            costs = (windows * window.length, table.ratio * round_rows)
            limiter = pb.Limiter(
                ratio=table.ratio, warmup_steps=table.warmup_steps, band=sum(costs) + max(costs)
            )
        fields = [
            *(leaf.field for leaf in self.spaces.leaves),
            self.spaces.action_field,
            Field("reward", "float32"),
            *self.algorithm.memory,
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
    given = draft.config().algo
    try:
        algorithm = algorithms.find(given.name)
    except InputError as error:
        raise InputError(f"{draft.place('algo.name')}{error}") from None
    draft.validate(algorithm.settings, given.model_dump(), "algo.")
    return algorithm


def _check_pairing(config: Config, algorithm: Algorithm, spaces: Spaces) -> None:
    if objection := algorithm.objection(spaces):
        others = [name for name in algorithms.NAMES if not algorithms.find(name).objection(spaces)]
        raise InputError(
            f"{config.env.id}: {config.algo.name} {objection}. "
            f"Change its action space, or use --algo {' or '.join(others)}."
        )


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
        most = max(slots, usable_cores())
        slots = max(count for count in range(1, most + 1) if streams % count == 0)
    elif "streams" not in chosen:
        streams += -streams % slots
    elif streams % slots:
        raise InputError(
            f"{draft.place('collect.slots')}collect.slots is {slots}, which does not divide "
            f"collect.streams, {streams}. Change one of them."
        )
    return {"collect": {"streams": streams, "slots": slots}}
