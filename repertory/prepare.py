"""Checks a config, its environment and its algorithm, without starting any service."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from repertory.checkpoint import Checkpoint
from repertory.config.draft import Draft
from repertory.config.schema import Config
from repertory.envs.copies import make_copies, require_spaces
from repertory.envs.factory import EnvFactory
from repertory.envs.probe import probe
from repertory.errors import InputError
from repertory.folder import RunFolder
from repertory.plan import Plan, checked_algorithm
from repertory.spaces import Spaces
from repertory.watchdog import Pulse, watching

# The checkpoint and the stored experience are shaped by these.
_FIXED_KEYS = ("algo.name", "network.", "normalize.", "collect.", "replay.")


@dataclass(frozen=True)
class Prepared:
    config: dict[str, Any]
    plan: Plan | None
    """None for a single-instance environment that no actor has made yet."""
    faults: list[str]
    """Those that the environment got over."""

    def settle(self, folder: RunFolder) -> None:
        folder.settle(self.config, self.plan.spaces.json if self.plan else None)


def prepare(draft: Draft, resumed: RunFolder | None = None, spare_copy: bool = False) -> Prepared:
    """With `spare_copy`, even a single-instance environment is made here."""
    checked_algorithm(draft)
    given = draft.config()
    known = Spaces.from_json(resumed.spaces) if resumed and resumed.spaces else None
    faults: list[str] = []
    if spare_copy or not given.env.single_instance:
        pulse = Pulse()
        with watching(pulse, given.env.timeout):
            copies = make_copies(EnvFactory(given.env), 0, 1, pulse)
            require_spaces(copies, known or copies.spaces, given.env.id)
            try:
                plan = Plan.resolve(draft, copies.spaces, copies.fixed_size)
                faults = probe(copies)
            finally:
                copies.close()
    elif known:
        plan = Plan.resolve(draft, known, given.collect.streams)
    else:
        EnvFactory(given.env)  # Finds the code and checks the arguments, but makes no copy.
        return Prepared(given.model_dump(mode="json", exclude_unset=True), None, faults)
    if resumed and (latest := resumed.checkpoint("latest")).exists():
        saved = Config.model_validate_json(Checkpoint.load(latest).config)
        _check_unchanged(draft, saved, plan.config)
    return Prepared(plan.config.model_dump(mode="json"), plan, faults)


def _check_unchanged(draft: Draft, saved: Config, now: Config) -> None:
    before = dict(_flat(saved.model_dump()))
    for key, value in _flat(now.model_dump()):
        if key.startswith(_FIXED_KEYS) and value != before[key]:
            raise InputError(
                f"{draft.place(key)}{key} cannot change when a run is resumed. "
                f"Leave it at {before[key]}, or start a new run."
            )


def _flat(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
