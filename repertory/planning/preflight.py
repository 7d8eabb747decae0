"""Checks a config, its environment and its algorithm, without starting any service."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.config.kept_code import has_changed, runs_from_copy, with_code
from repertory.config.schema import AUTO, CODE_KEYS, LONGEST_EPISODE, NO_ENV, Group
from repertory.config.sized import as_sized
from repertory.config.trust import all_claims, trust
from repertory.envs.check.probe import Footprint, Probe, found_spaces, probe
from repertory.envs.check.repeats import repeats_episodes
from repertory.envs.check.second_copy import are_alike
from repertory.envs.check.time_limit import TimeLimit, timeout_for
from repertory.envs.make.factory import EnvFactory
from repertory.envs.step.copies import make_copies, require_spaces
from repertory.errors import InputError
from repertory.evaluation.film import check_filmable
from repertory.planning import findings
from repertory.planning.choosing import with_algorithm
from repertory.planning.controller import try_controller
from repertory.planning.copies import Choice, PlanWith, Sizing, choose
from repertory.planning.curriculum import try_variants
from repertory.planning.defaults import as_new
from repertory.planning.discount import UNKNOWN, found_length, lacks_length
from repertory.planning.dry_run import dry_run
from repertory.planning.evaluations import spaced
from repertory.planning.isolation import isolated
from repertory.planning.measures import try_measures
from repertory.planning.refitting import without_fitted_keys
from repertory.planning.resolve import checked_algorithm, resolve
from repertory.planning.resuming import check_unchanged
from repertory.planning.rounding import check_rounding
from repertory.runs.checkpoint import starting_point
from repertory.runs.folder import RunFolder
from repertory.spaces.agent import Spaces
from repertory.spaces.declared import declared_spaces
from repertory.spaces.game import read_spaces
from repertory.system.extras import require_extra
from repertory.system.family import Family
from repertory.system.text import rough_time
from repertory.system.watchdog import Heartbeat, watching
from repertory.transforms import logged_spaces

_LONG_CALL_SECONDS = 10.0
"""An environment that takes longer for a call is spared those that could only lead to a warning."""


@dataclass(frozen=True)
class Prepared:
    config: dict[str, Any]
    plan: Plan | None
    """None for a single-instance environment that no actor has made yet."""
    faults: list[str]
    """Those that the environment got over."""
    warnings: list[str] = field(default_factory=list)
    probe: Probe | None = None
    notes: list[str] = field(default_factory=list)

    def settle(self, folder: RunFolder, given: Draft | None = None) -> None:
        spaces = self.plan.spaces.json if self.plan else None
        folder.settle(self.config, spaces, given, self.warnings)


def prepare(
    draft: Draft,
    resumed: RunFolder | None = None,
    spare_copy: bool = False,
    is_timed: bool = False,
    is_fast: bool = False,
    sizing: Sizing | None = None,
) -> Prepared:
    """With `spare_copy`, even a single-instance environment is made here.

    If it `is_timed`, the environment is tried for longer, and more is said of it. One that
    `is_fast` has been found so before, and counts as that however long it takes now.
    Without `sizing`, the actors' machines are unknown, and the number of copies is the usual one.
    """
    if draft.config.algo.name != AUTO:
        checked_algorithm(draft)
    warnings, notes = list[str](), list[str]()
    draft = _with_its_code(draft if resumed else as_new(as_sized(draft)), notes.append)
    given = draft.config
    if given.tensorboard:
        require_extra("tensorboard", "The key tensorboard")
    for name in given.tracking:
        require_extra(name, f"{draft.place('tracking')}Tracking with {name}")
    known = read_spaces(resumed.spaces) if resumed and resumed.spaces else None
    if resumed and known:
        draft = without_fitted_keys(draft, resumed)
    tried, replan = None, None
    if given.env.spaces is not None:
        declared = declared_spaces(draft)
        draft = with_algorithm(draft, declared, None, notes.append)
        plan = resolve(draft, known or declared, resumed=bool(known), on_warning=warnings.append)
        if known and declared.as_used_in(known).json != known.json:
            raise InputError(f"env.spaces cannot change when a run is resumed. It has {known}.")
    elif given.env.id == NO_ENV:
        declared = known or logged_spaces(given)
        draft = with_algorithm(draft, declared, None, notes.append)
        plan = resolve(draft, declared, resumed=bool(known), on_warning=warnings.append)
    elif spare_copy or not given.env.single_instance:
        plan, tried, replan = _try_environment(
            draft, known, is_timed, is_fast, warnings.append, notes.append
        )
        try_measures(draft, plan)
        try_controller(draft, plan)
        try_variants(draft, plan)
        if given.video_steps:
            check_filmable(given.env)
    elif known:
        plan = resolve(draft, known, given.collect.streams, resumed=True)
    else:
        EnvFactory(given.env)  # Finds the code and checks the arguments, but makes no copy.
        return Prepared(given.model_dump(mode="json", exclude_unset=True), None, [])
    warnings += findings.at_a_glance(plan, tried.survey if tried else None)
    saved = starting_point(resumed, warnings.append) if resumed else None
    if saved:
        check_unchanged(draft, saved, plan)
    dry_run(plan, is_new=saved is None)
    if tried and replan and sizing:
        is_open = not known and "streams" not in given.collect.model_fields_set
        choice = choose(plan, tried, sizing, replan if is_open else None)
        plan = _explained(choice, tried, notes.append)
        tried = replace(tried, footprint=choice.footprint)
        warnings += filter(None, [choice.warning])
    config, faults = plan.config.model_dump(mode="json"), tried.faults if tried else []
    trust(all_claims(config, plan.spaces.json))  # The user has chosen to run all of it.
    return Prepared(config, plan, faults, warnings, tried, notes)


def with_time_limit(draft: Draft, longest: float, note: Callable[[str], None]) -> Draft:
    """The draft with a longer `env.timeout`, if its `longest` call needs one."""
    timeout = timeout_for(draft.config.env, longest)
    if timeout == draft.config.env.timeout:
        return draft
    cause = f"call took {rough_time(longest)}"
    note(f"A {cause}, so one counts as hung after {timeout:,.0f} s.")
    return draft.filled({"env": {"timeout": timeout}}, f"check: a {cause}")


def _explained(choice: Choice, tried: Probe, note: Callable[[str], None]) -> Plan:
    """The chosen plan, whose origins say why it has that many copies."""
    plan, reason = choice.plan, choice.reason
    if not reason:
        return plan
    if tried.wants_workers:
        reason = f"a step takes {rough_time(tried.pace.seconds)}, and {reason}"
    copies = plan.config.collect.streams
    note(f"Chose {copies:,} {'copy' if copies == 1 else 'copies'}, since {reason}.")
    return replace(plan, origins=plan.origins | {"collect.streams": f"auto: {reason}"})


def _with_its_code(draft: Draft, note: Callable[[str], None]) -> Draft:
    """A run's networks stay those of its first start. Its environment is today's."""
    values = draft.values
    if runs_from_copy(values, "networks"):
        note("The run's networks come from its own copy of their code, since yours differs.")
    if runs_from_copy(values, "environment"):
        note("The environment's file is missing, so the run's own copy of it is used.")
    elif has_changed(values, "environment"):
        note("The environment's code has changed since the run last trained.")
    groups: list[Group] = ["environment"] if draft.config.code.networks else list(CODE_KEYS)
    return Draft(with_code(values, groups), draft.origins)


def _try_environment(
    draft: Draft,
    known: Spaces | None,
    is_thorough: bool,
    is_fast: bool,
    warn: Callable[[str], None],
    note: Callable[[str], None],
) -> tuple[Plan, Probe, PlanWith]:
    env, heartbeat = draft.config.env, Heartbeat()
    limit = TimeLimit(env)
    with watching(heartbeat, limit.seconds):
        with limit.timing():
            factory = EnvFactory(env)
            allocated = Family().allocated_bytes
            copies = make_copies(factory, 0, 1, heartbeat)
        with closing(copies):
            if known:
                require_spaces(copies, known, env.id)
            # First for its refusals, which should not have to wait for a slow environment.
            size, is_resumed = copies.fixed_size, bool(known)
            untimed = with_algorithm(draft, copies.spaces, None, lambda _: None)
            plan = resolve(untimed, known or copies.spaces, size, is_resumed)
            copies.adopt(plan.spaces)  # So that a game's `state()` is tried if it is used.
            tried, spaces = probe(copies, is_thorough, limit), known or found_spaces(copies)
            growth = max(Family().allocated_bytes - allocated, 0)
            tried = replace(tried, footprint=Footprint(growth // len(copies)))
            if "seed_every_reset" not in env.model_fields_set:
                repeats = not tried.varies_starts and repeats_episodes(copies)
                draft = draft.filled(
                    {"env": {"seed_every_reset": repeats}},
                    "check: whether it repeats an episode unless it is seeded",
                )
            length = found_length(copies, plan, tried, is_fast) if lacks_length(plan) else UNKNOWN
        draft = with_time_limit(draft, limit.longest, note)
        if factory.flaw:
            warn(factory.flaw)
        survey, draft = tried.survey, with_algorithm(draft, spaces, tried.pace, note)
        is_slow = tried.wants_workers and not is_fast
        if is_slow and not is_resumed:
            draft = spaced(draft, plan, tried)
        if survey.masked_agents and not is_resumed:
            draft = draft.filled(
                {"env": {"masked_agents": sorted(survey.masked_agents)}},
                "check: these agents had masks in `info`",
            )
        is_long = (factory.episode_limit or 0) > LONGEST_EPISODE
        if is_long and not (is_resumed or env.max_episode_steps):  # Workers would hide its limit.
            draft = draft.filled(
                {"evaluation": {"max_episode_steps": factory.episode_limit}},
                "check: the time limit is longer",
            )
        planned = partial(
            resolve,
            spaces=spaces,
            slot_streams=size,
            resumed=is_resumed,
            is_slow=is_slow,
            codes=survey.codes,
            length=length,
        )
        plan = planned(draft, on_warning=warn)
        if not known:
            check_rounding(plan, survey)
        if apart := isolated(draft, plan, tried, heartbeat, note):
            draft, plan = apart, planned(apart)
        if is_thorough:
            for finding in findings.on_reflection(plan, survey, factory.limits_episodes):
                warn(finding)
            is_alone = plan.config.collect.slots == 1 and not plan.config.evaluation.episodes
            is_alone &= plan.config.collect.streams == (size or 1)
            is_worth_trying = not is_alone and limit.longest < _LONG_CALL_SECONDS
            if is_worth_trying and are_alike(factory, plan.spaces, size, heartbeat):
                warn(findings.ALIKE)

    def plan_with(streams: int) -> Plan:
        return planned(draft.filled({"collect": {"streams": streams}}, "check"))

    return plan, tried, plan_with
