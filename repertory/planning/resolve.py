"""Makes a plan from what the user gave and an environment's spaces, or from a stored one."""

import dataclasses
import json
from collections.abc import Callable, Collection

from repertory import algorithms
from repertory.agent.plan import Plan
from repertory.config.draft import Draft, leaves, merged
from repertory.config.kept_code import with_kept_networks
from repertory.config.schema import Config
from repertory.config.upgrade import upgrade
from repertory.errors import InputError
from repertory.extend.interface import Algorithm, Settings
from repertory.planning.conflicts import check_codes, check_hidden_keys, check_keys, check_spaces
from repertory.planning.defaults import task_defaults
from repertory.planning.discount import UNKNOWN, Length, discounted
from repertory.planning.gentle_start import gentle, random_actions
from repertory.planning.grouping import grouped, paced, placed
from repertory.planning.kinds import new_plan
from repertory.planning.requirements import check_transforms
from repertory.planning.residual import for_residual
from repertory.planning.rollouts import Round, check_rollouts, drawbacks, shortened, spanning
from repertory.planning.shrinking import shrunk
from repertory.planning.spare_updates import with_ceiling
from repertory.planning.table_size import with_room_for_rows
from repertory.planning.unused_keys import check_all_used
from repertory.planning.warm_start import WarmStart
from repertory.spaces.agent import Spaces
from repertory.spaces.game import read_spaces
from repertory.system.text import short_name
from repertory.system.user_code import add_import_path


def resolve(
    given: Draft,
    spaces: Spaces,
    slot_streams: int | None = None,
    resumed: bool = False,
    is_slow: bool = False,
    codes: Collection[str] = (),
    on_warning: Callable[[str], None] = lambda _: None,
    length: Length = UNKNOWN,
) -> Plan:
    """Fills in every key that is not `given`, notes where each value came from, and checks them.

    `slot_streams` is the size of a vector environment that cannot be given another, and `is_slow`
    says that the environment's copies belong in worker processes. `codes` names the leaves of
    bytes that were seen to hold only small numbers, and `length` is that of the episodes. A
    `resumed` run has all its keys already, unless its blocks are to fit another number of copies.
    """
    if given.config.warm_start and not resumed:
        given = given.filled(WarmStart(given.config.warm_start).keys_for(spaces), "warm_start")
    algorithm, settings = checked_algorithm(given)
    bare = _plan(given.config, spaces, algorithm, settings)
    check_spaces(bare)
    check_hidden_keys(given, bare)

    def plan_for(draft: Draft) -> Plan:
        return _full_plan(draft, spaces, algorithm)

    def largest_plan_for(draft: Draft) -> Plan:
        """In arrival order, which needs the most room."""
        draft = grouped(given, draft, slot_streams).ruled({"collect": {"balanced": False}}, "")
        return plan_for(draft).with_agents(given)

    if resumed:
        defaults = Round.usual(bare).defaults
    else:
        defaults = gentle(for_residual(task_defaults(bare, codes), bare), bare)
        defaults = discounted(defaults, bare, length)
    draft = given.over(defaults)
    check_transforms(given, plan_for(draft))
    usual = Round.usual(bare)
    fits_blocks = not resumed or "block_length" not in given.config.collect.model_fields_set
    if fits_blocks:
        draft = shortened(given, draft, largest_plan_for(draft), usual)
        draft = shrunk(given, draft, largest_plan_for, on_warning)
    draft = grouped(given, draft, slot_streams)
    draft = paced(draft, plan_for(draft))
    draft = placed(given, draft, slot_streams, is_slow)
    if fits_blocks:
        can_regroup = not (slot_streams or given.config.env.spaces)
        draft = spanning(given, draft, plan_for(draft), usual, can_regroup)
    draft = with_ceiling(given, draft, plan_for(draft), resumed)
    plan = plan_for(draft)
    check_codes(given, plan)
    plan = plan.with_agents(given)
    plan = dataclasses.replace(plan, origins=_origins(draft, plan.config))
    check_keys(given, plan)
    check_rollouts(draft, plan)
    plan = with_room_for_rows(given, plan)
    _check_layout(plan)
    check_all_used(given, plan, defaults.values, resumed)
    if not resumed and (warning := random_actions(plan)):
        on_warning(warning)
    for drawback in drawbacks(plan, usual):
        on_warning(drawback)
    return plan


def stored_plan(config_json: str, spaces_json: str) -> Plan:
    """A plan that was resolved before, from a spec or a checkpoint."""
    draft = Draft(with_kept_networks(upgrade(json.loads(config_json))))
    return _plan(draft.config, read_spaces(spaces_json), *checked_algorithm(draft))


def checked_algorithm(draft: Draft) -> tuple[Algorithm, Settings]:
    """The draft's algorithm, and its settings before any default that needs the spaces."""
    add_import_path(draft.config.env.import_path)
    try:
        algorithm = algorithms.find(draft.config.algo.name)
    except InputError as error:
        raise InputError(f"{draft.place('algo.name')}{error}") from None
    return algorithm, _settings(draft, algorithm)


def _settings(draft: Draft, algorithm: Algorithm) -> Settings:
    algo = draft.config.algo
    keys = {"name": algo.name, **algo.model_dump(exclude_unset=True)}
    return draft.validate(algorithm.settings, keys, "algo.")


def _plan(config: Config, spaces: Spaces, algorithm: Algorithm, settings: Settings) -> Plan:
    spaces = spaces.with_codes(config.normalize.codes)
    return new_plan(config, spaces, algorithm, settings, stored_plan)


def _full_plan(draft: Draft, spaces: Spaces, algorithm: Algorithm) -> Plan:
    """A plan whose config has all of the algorithm's settings under `algo`."""
    settings = _settings(draft, algorithm)
    values = merged(draft.config.model_dump(), {"algo": settings.model_dump()})
    return _plan(Config.model_validate(values), spaces, algorithm, settings)


def _origins(draft: Draft, config: Config) -> dict[str, str]:
    """Where each of the config's values came from. What the draft lacks is a class's default."""
    in_draft, origins = dict(leaves(draft.values)), {}
    for key, value in leaves(config.model_dump()):
        if key.startswith("code."):
            origins[key] = "check: your files"
        elif key in draft.origins:
            origins[key] = draft.origins[key]
        elif key in in_draft and draft.place(key):  # As within a scenario, or under a shorthand.
            origins[key] = draft.place(key).removesuffix(": ")
        elif key == "agents.follow" and value is not None:
            origins[key] = "rule: the agents compete"
        elif key.startswith("algo.") and key != "algo.name":
            origins[key] = f"default of {short_name(config.algo.name)}"
        else:
            origins[key] = "default"
    return origins


def _check_layout(plan: Plan) -> None:
    if not plan.mode.collects:
        return
    try:
        plan.layout.validate()
    except InputError as error:
        message, shards = str(error), plan.config.replay.shards
        spec = plan.layout.spec
        if message.startswith("replay.") and plan.layout.is_queue and spec.in_arrival_order:
            message += " Or set collect.balanced to true, with which a queue needs less room."
        if shards > 1:
            message = f"For each of the {shards} shards: {message}"
        raise InputError(message) from None
