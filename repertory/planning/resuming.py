"""Refuses changes to a config that a run's checkpoint or stored experience cannot follow."""

import dataclasses
from typing import Any, NoReturn

from repertory.agent.plan import Plan
from repertory.config.draft import Draft, flattened
from repertory.errors import InputError
from repertory.planning.resolve import stored_plan
from repertory.runs.checkpoint import Checkpoint

_FIXED_KEYS = ("algo.name", "network.", "normalize.", "collect.", "replay.", "agents.")
_FREE_KEYS = ("agents.pool_every",)


def check_unchanged(draft: Draft, saved: Checkpoint, now: Plan) -> None:
    then = stored_plan(saved.config, saved.spaces)
    before = dict(flattened(then.config.model_dump()))
    for key, value in flattened(now.config.model_dump()):
        if key.startswith(_FIXED_KEYS) and key not in _FREE_KEYS and value != before.get(key):
            _refuse(draft, key, before.get(key))
    # Only trying shows which of an algorithm's own keys shape its networks or its windows.
    for key, value in now.settings:
        if value != (old := getattr(then.settings, key)):
            settings = then.settings.model_copy(update={key: value})
            if _shapes(dataclasses.replace(then, settings=settings)) != _shapes(then):
                _refuse(draft, f"algo.{key}", old)
    if _shapes(now)[1] != {name: array.shape for name, array in saved.parts["trainer"].items()}:
        raise InputError(
            "The networks no longer fit the run's checkpoint. Restore their code, or start a new "
            "run."
        )


def _shapes(plan: Plan) -> tuple[object, dict[str, tuple[int, ...]]]:
    state = plan.trainer(plan.policy()).state_dict()
    return None if plan.trials else plan.layout.window, {
        name: tuple(tensor.shape) for name, tensor in state.items()
    }


def _refuse(draft: Draft, key: str, old: Any) -> NoReturn:
    raise InputError(
        f"{draft.place(key)}{key} cannot change when a run is resumed. "
        f"Leave it at {old}, or start a new run."
    )
