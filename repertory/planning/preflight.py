"""Checks a config, its environment and its algorithm, without starting any service."""

from dataclasses import dataclass, field
from typing import Any

from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.envs.copies import make_copies, require_spaces
from repertory.envs.factory import EnvFactory
from repertory.envs.film import check_filmable
from repertory.envs.probe import Probe, found_spaces, probe
from repertory.errors import InputError
from repertory.planning.dry_run import dry_run
from repertory.planning.resolve import checked_algorithm, resolve
from repertory.planning.resuming import check_unchanged
from repertory.runs.checkpoint import starting_point
from repertory.runs.folder import RunFolder
from repertory.runs.tensorboard import require_tensorboard
from repertory.spaces.declared import declared_spaces
from repertory.spaces.game import read_spaces
from repertory.system.watchdog import Heartbeat, watching


@dataclass(frozen=True)
class Prepared:
    config: dict[str, Any]
    plan: Plan | None
    """None for a single-instance environment that no actor has made yet."""
    faults: list[str]
    """Those that the environment got over."""
    warnings: list[str] = field(default_factory=list)
    probe: Probe | None = None

    def settle(self, folder: RunFolder) -> None:
        folder.settle(self.config, self.plan.spaces.json if self.plan else None)


def prepare(
    draft: Draft, resumed: RunFolder | None = None, spare_copy: bool = False, is_timed: bool = False
) -> Prepared:
    """With `spare_copy`, even a single-instance environment is made here."""
    checked_algorithm(draft)
    given = draft.config
    if given.tensorboard:
        require_tensorboard()
    known = read_spaces(resumed.spaces) if resumed and resumed.spaces else None
    tried = None
    if given.env.spaces is not None:
        declared = declared_spaces(draft)
        plan = resolve(draft, known or declared, resumed=bool(known))
        if known and declared.as_used_in(known).json != known.json:
            raise InputError(f"env.spaces cannot change when a run is resumed. It has {known}.")
    elif spare_copy or not given.env.single_instance:
        heartbeat = Heartbeat()
        with watching(heartbeat, given.env.timeout):
            copies = make_copies(EnvFactory(given.env), 0, 1, heartbeat)
            if known:
                require_spaces(copies, known, given.env.id)
            try:
                # First for its refusals, which should not have to wait for a slow environment.
                plan = resolve(draft, known or copies.spaces, copies.fixed_size, bool(known))
                copies.adopt(plan.spaces)  # So that a game's `state()` is tried if it is used.
                tried = probe(copies, is_thorough=is_timed)
                if tried.wants_workers or (not known and copies.infos.has_masks):
                    spaces, size = known or found_spaces(copies), copies.fixed_size
                    plan = resolve(draft, spaces, size, bool(known), tried.wants_workers)
            finally:
                copies.close()
        if given.video_steps:
            check_filmable(given.env)
    elif known:
        plan = resolve(draft, known, given.collect.streams, resumed=True)
    else:
        EnvFactory(given.env)  # Finds the code and checks the arguments, but makes no copy.
        return Prepared(given.model_dump(mode="json", exclude_unset=True), None, [])
    warnings: list[str] = []
    saved = starting_point(resumed, warnings.append) if resumed else None
    if saved:
        check_unchanged(draft, saved, plan)
    dry_run(plan, is_new=saved is None)
    faults = tried.faults if tried else []
    return Prepared(plan.config.model_dump(mode="json"), plan, faults, warnings, tried)
