"""Makes a plan from what the user gave and an environment's spaces, or from a stored one."""

import dataclasses
import json
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

from repertory import algorithms
from repertory.agent.plan import Plan
from repertory.config.draft import Draft, merged
from repertory.config.kept_code import with_kept_networks
from repertory.config.schema import NO_ENV, Config
from repertory.errors import InputError
from repertory.extend.interface import Algorithm, Queue, Settings
from repertory.networks.cnn import deepened, default_layers, images
from repertory.planning import curriculum as experiment
from repertory.planning import sparse
from repertory.planning.conflicts import check_codes, check_keys, check_outside, check_spaces
from repertory.planning.kinds import kind_of
from repertory.planning.shrinking import shrunk
from repertory.planning.table_size import with_room_for_rows
from repertory.planning.unused_keys import check_all_used
from repertory.planning.warm_start import WarmStart
from repertory.spaces.agent import Spaces
from repertory.spaces.game import read_spaces
from repertory.system.machine import usable_cores
from repertory.system.user_code import add_import_path

_DEFAULT_STEPS = 1_000_000
_LEAST_COMPRESSED_PIXELS = 1024


def resolve(
    draft: Draft,
    spaces: Spaces,
    slot_streams: int | None = None,
    resumed: bool = False,
    is_slow: bool = False,
    codes: Collection[str] = (),
    on_warning: Callable[[str], None] = lambda _: None,
) -> Plan:
    """`slot_streams` is the size of a vector environment that cannot be given another, and
    `is_slow` says that the environment's copies belong in worker processes. `codes` names the
    leaves of bytes that were seen to hold only small numbers.

    A `resumed` run has its defaults filled in, and must not get those of a later release.
    """
    if not resumed and (source := draft.config.warm_start):
        draft = draft.filled(WarmStart(source).keys_for(spaces))
    algorithm, settings = checked_algorithm(draft)
    plan = _plan(draft.config, spaces, algorithm, settings)
    check_spaces(plan)
    sparse.check_hidden_keys(draft, plan)
    defaults = {} if resumed else _defaults(plan, codes)

    def planned(lowered: Mapping[str, int]) -> Plan:
        more = Draft(defaults)
        more.update(lowered, "defaults", None)
        config = draft.with_defaults(more.values)
        settings = _settings(draft, algorithm, config)
        filled = {"algo": settings.model_dump(), **_grouping(draft, config, slot_streams)}
        config = Config.model_validate(merged(config.model_dump(), filled))
        return _plan(config, spaces, algorithm, settings)

    def unpaced(lowered: Mapping[str, int]) -> Plan:
        return _paced(planned(lowered), {"balanced": False}).with_agents(draft)

    if lowered := {} if resumed else shrunk(draft, unpaced):
        keys = ", ".join(f"{key} to {value:,}" for key, value in lowered.items())
        on_warning(f"The observations are large, so the defaults have shrunk: {keys}.")
    plan = planned(lowered)
    pacing = _pacing(draft, plan, slot_streams, resumed, is_slow)
    try:
        plan = _checked(draft, plan, pacing)
    except InputError:
        if pacing["balanced"] or resumed or "balanced" in draft.config.collect.model_fields_set:
            raise
        plan = _checked(draft, plan, pacing | {"balanced": True})  # Its queue needs half the room.
    check_all_used(draft, plan, defaults, resumed)
    return plan


def _paced(plan: Plan, collect: dict[str, Any]) -> Plan:
    config = plan.config.model_copy(
        update={"collect": plan.config.collect.model_copy(update=collect)}
    )
    return dataclasses.replace(plan, config=config)


def _checked(draft: Draft, plan: Plan, collect: dict[str, Any]) -> Plan:
    check_codes(draft, plan)
    plan = _paced(plan, collect).with_agents(draft)
    config = plan.config
    sparse.check_keys(draft, plan)
    check_keys(draft, plan)
    check_outside(draft, plan)
    experiment.check_keys(draft, plan)
    plan = with_room_for_rows(draft, plan)
    if plan.collects:
        try:
            plan.layout.validate()
        except InputError as error:
            each = f"For each of the {config.replay.shards} shards: " * (config.replay.shards > 1)
            raise InputError(f"{each}{error}") from None
    return plan


def stored_plan(config_json: str, spaces_json: str) -> Plan:
    """One that was resolved before, from a spec or a checkpoint."""
    draft = Draft(with_kept_networks(json.loads(config_json)))
    return _plan(draft.config, read_spaces(spaces_json), *checked_algorithm(draft))


def checked_algorithm(draft: Draft) -> tuple[Algorithm, Settings]:
    """The draft's algorithm, and its settings before any default that needs the spaces."""
    add_import_path(draft.config.env.import_path)
    try:
        algorithm = algorithms.find(draft.config.algo.name)
    except InputError as error:
        raise InputError(f"{draft.place('algo.name')}{error}") from None
    return algorithm, _settings(draft, algorithm, draft.config)


def _plan(config: Config, spaces: Spaces, algorithm: Algorithm, settings: Settings) -> Plan:
    spaces = spaces.with_codes(config.normalize.codes)
    return kind_of(spaces).plan(config, spaces, algorithm, settings, stored_plan)


def _settings(draft: Draft, algorithm: Algorithm, config: Config) -> Settings:
    keys = {"name": config.algo.name, **config.algo.model_dump(exclude_unset=True)}
    return draft.validate(algorithm.settings, keys, "algo.")


def _defaults(plan: Plan, codes: Collection[str]) -> dict[str, Any]:
    # In a game, an agent with images needs the most care.
    given, spaces = plan.config, max(plan.spaces.members, key=lambda own: len(images(own)))
    is_classic = "defaults" in given.model_fields_set and given.defaults == "classic"
    pixels = (math.prod(x.field.shape) for x in plan.spaces.named_leaves if x.is_pixels)
    general = {
        "steps": _DEFAULT_STEPS,
        "defaults": "current",
        "revision": 2,
        "normalize": {"observation_clip": None},
        "compile": "auto",
        "precision": "float32" if is_classic else "auto",
        "replay": {"compressed": sum(pixels) >= _LEAST_COMPRESSED_PIXELS},
    }
    asked = given if is_classic else given.model_copy(update={"defaults": "current"})
    defaults = merged(general, plan.algorithm.defaults(asked, spaces))
    if images(spaces) and not given.network.module:
        network = {"cnn": deepened(default_layers(spaces), spaces), "activation": "relu"}
        defaults = merged({"network": network}, defaults)
    if given.env.id == NO_ENV:
        defaults = merged(defaults, {"evaluation": {"episodes": 0}})
    if given.episodes or given.seconds or given.generations:
        del defaults["steps"]
    return merged({"normalize": {"codes": _codes(plan, defaults, codes)}}, defaults)


def _codes(plan: Plan, defaults: Mapping[str, Any], seen: Collection[str]) -> list[str]:
    """Bytes that make no picture are numbers too, where the normaliser will find their scale."""
    given, in_bytes = plan.config, {x.name for x in plan.spaces.named_leaves if x.is_pixels}
    if given.warm_start and in_bytes:
        return [name for name in WarmStart(given.warm_start).codes if name in in_bytes]
    keys = merged(defaults.get("normalize", {}), given.normalize.model_dump(exclude_unset=True))
    flat = (
        leaf.name
        for own in plan.spaces.members
        for leaf in own.leaves
        if leaf.is_pixels and leaf.name not in images(own) | own.mask_fields
    )
    return sorted({*seen, *(flat if keys.get("observations") else ())})


def _pacing(
    draft: Draft, plan: Plan, slot_streams: int | None, resumed: bool, is_slow: bool
) -> dict[str, Any]:
    """Where copies run, and whether they wait for each other. Lockstep ignores measured speed."""
    config, table, chosen = plan.config, plan.table, draft.config.collect.model_fields_set
    needs_balance = isinstance(table, Queue) and (table.balanced or not table.max_lag)
    stays = config.lockstep or config.env.single_instance or config.env.spaces or slot_streams
    usual = {"balanced": config.lockstep or needs_balance, "workers": False if stays else "auto"}
    keys = {key: getattr(config.collect, key) for key in usual}
    keys |= {key: value for key, value in usual.items() if not (resumed or key in chosen)}
    problem = "cannot hold the copies of a vector environment of a fixed size. Remove it"
    draft.refuse_any({("collect.workers", problem): slot_streams and keys["workers"] is True})
    if keys["workers"] == "auto" and (stays or is_slow):
        keys["workers"] = not stays
    if keys["workers"] is True and not (resumed or "slots" in chosen or config.lockstep):
        keys["slots"] = config.collect.streams  # So that any number of actors can share them.
    return keys


def _grouping(draft: Draft, config: Config, slot_streams: int | None) -> dict[str, Any]:
    """How streams are grouped into slots. Of the two numbers, a default yields to a choice."""
    chosen = draft.config.collect.model_fields_set
    streams, slots = config.collect.streams, config.collect.slots
    shards = config.replay.shards
    if config.env.spaces is not None:
        # An actor without simulators would hold up its slots, so there are as few as can be.
        slots = slots if "slots" in chosen else shards
        streams += 0 if "streams" in chosen else -streams % slots
        if streams % slots == 0:
            return {"collect": {"streams": streams, "slots": slots}, "evaluation": {"episodes": 0}}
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
        counts = range(shards, max(most, shards) + 1, shards)
        slots = max((count for count in counts if streams % count == 0), default=1)
    elif "streams" not in chosen:
        streams += -streams % slots
    elif streams % slots:
        raise InputError(
            f"{draft.place('collect.slots')}collect.slots is {slots}, which does not divide "
            f"collect.streams, {streams}. Change one of them."
        )
    return {"collect": {"streams": streams, "slots": slots}}
