"""Refuses changes to a config that a run's checkpoint or stored experience cannot follow."""

import dataclasses
from typing import Any, NoReturn

from repertory.agent.plan import Plan
from repertory.config.draft import Draft, flattened
from repertory.config.kept_code import portable
from repertory.config.schema import CollectConfig
from repertory.config.upgrade import upgrade_trainer
from repertory.errors import InputError
from repertory.extend.interface import Buffer, Trials
from repertory.planning.resolve import stored_plan
from repertory.runs.checkpoint import Checkpoint

_FIXED_KEYS = (
    "algo.name",
    "revision",
    "network.",
    "normalize.",
    "replay.",
    "agents.",
    "controller",
)
_FREE_KEYS = ("agents.pool_every",)


def check_unchanged(draft: Draft, saved: Checkpoint, now: Plan) -> None:
    then = stored_plan(saved.config, saved.spaces)
    before = dict(flattened(portable(then.config.model_dump())))
    for key, value in flattened(portable(now.config.model_dump())):
        if key.startswith(_FIXED_KEYS) and key not in _FREE_KEYS and value != before.get(key):
            _refuse(draft, key, before.get(key))
    if then.info_keys and now.info_keys and then.info_keys != now.info_keys:
        raise InputError(
            f"The run has learned from {', '.join(then.info_keys)} in `info`, and cannot go on "
            f"with {', '.join(now.info_keys)}. Change that back, or start a new run."
        )
    if isinstance(then.table, Buffer):
        _check_blocks(draft, then.config.collect, now.config.collect)
        if list(then.transform_fields) != list(now.transform_fields):
            raise InputError(
                "The transforms now add other fields to a row than the run's buffer holds. "
                "Change them back, or start a new run."
            )
    # Only trying shows which of an algorithm's own keys shape its networks or its windows.
    for key, value in now.settings:
        if value != (old := getattr(then.settings, key)):
            settings = then.settings.model_copy(update={key: value})
            if _shapes(dataclasses.replace(then, settings=settings)) != _shapes(then):
                _refuse(draft, f"algo.{key}", old)
    state = upgrade_trainer(saved.parts["trainer"], now.trainer(now.policy()))
    if _shapes(now)[1] != {name: array.shape for name, array in state.items()}:
        raise InputError(
            "The networks no longer fit the run's checkpoint. Restore their code, or start a new "
            "run."
        )


def fixed_parts(plan: Plan) -> str:
    """A text that is equal for two plans which can go on from each other's checkpoints."""
    keys = [pair for pair in flattened(plan.config.model_dump()) if pair[0].startswith(_FIXED_KEYS)]
    collect = plan.config.collect
    blocks = None
    if isinstance(plan.table, Buffer):
        blocks = (collect.block_length, collect.slot_streams, plan.transform_fields)
    return repr((keys, blocks, _shapes(plan)))


def _check_blocks(draft: Draft, then: CollectConfig, now: CollectConfig) -> None:
    """A buffer's stored blocks and its new ones must have one shape."""
    if now.block_length != then.block_length:
        _refuse(draft, "collect.block_length", then.block_length)
    if now.slot_streams != then.slot_streams:
        draft.refuse(
            "collect.slots",
            f"must be collect.streams divided by {then.slot_streams}, since the run's buffer holds "
            f"blocks of {then.slot_streams} streams",
        )


def _shapes(plan: Plan) -> tuple[object, dict[str, tuple[int, ...]]]:
    state = plan.trainer(plan.policy()).state_dict()
    window = None if isinstance(plan.table, Trials) else plan.layout.window
    return window, {name: tuple(tensor.shape) for name, tensor in state.items()}


def _refuse(draft: Draft, key: str, old: Any) -> NoReturn:
    draft.refuse(key, f"cannot change when a run is resumed. Leave it at {old}, or start a new run")
