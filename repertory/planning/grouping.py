"""Decides how the environment's copies are grouped into slots, where they run, and their pace.

In each function, `given` has the user's keys, and `draft` has the defaults too.
"""

import math

from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.extend.interface import Queue
from repertory.system.machine import usable_cores


def grouped(given: Draft, draft: Draft, vector_size: int | None) -> Draft:
    """Fits `collect.streams` and `collect.slots` to each other. A default yields to a choice."""
    env = draft.config.env
    if env.spaces is not None:
        origin = "rule: an outside simulator"
        streams, slots = _for_outside(given, draft)
    elif env.single_instance:
        origin = "rule: env.single_instance"
        streams, slots = _for_single_instance(given, vector_size)
    elif vector_size:
        origin = f"check: a vector environment of {vector_size} copies"
        streams, slots = _for_vector(given, draft, vector_size)
    else:
        origin = "rule: slots divide streams, and follow the cores"
        streams, slots = _for_copies(given, draft)
    if env.spaces is not None or env.single_instance:  # There is no copy to evaluate on.
        draft = draft.ruled({"evaluation": {"episodes": 0}}, origin)
    if streams != draft.config.collect.streams:
        draft = draft.ruled({"collect": {"streams": streams}}, origin)
    if not _is_chosen(given, "slots"):
        draft = draft.ruled({"collect": {"slots": slots}}, origin)
    return draft


def paced(draft: Draft, plan: Plan) -> Draft:
    """Sets `collect.balanced` where copies have to wait for each other."""
    table = plan.table
    if draft.config.lockstep:
        return draft.filled({"collect": {"balanced": True}}, "rule: lockstep")
    if isinstance(table, Queue) and (table.balanced or not table.max_lag):
        origin = "rule: the algorithm needs a rollout of every copy"
        return draft.filled({"collect": {"balanced": True}}, origin)
    return draft


def placed(given: Draft, draft: Draft, vector_size: int | None, is_slow: bool) -> Draft:
    """Decides whether copies live in worker processes. Lockstep ignores measured speed."""
    config = draft.config
    if vector_size and config.collect.workers is True:
        problem = "cannot hold the copies of a vector environment of a fixed size. Remove it"
        given.refuse("collect.workers", problem)
    if config.collect.workers == "auto":
        if config.lockstep:
            draft = draft.ruled({"collect": {"workers": False}}, "rule: lockstep")
        elif config.env.single_instance or config.env.spaces or vector_size:
            draft = draft.ruled({"collect": {"workers": False}}, "rule: copies are not made singly")
        elif is_slow:
            draft = draft.ruled({"collect": {"workers": True}}, "check: the environment is slow")
    has_workers = draft.config.collect.workers is True
    if has_workers and not config.lockstep and not _is_chosen(given, "slots"):
        slots = {"slots": config.collect.streams}  # So that any number of actors can share them.
        draft = draft.ruled({"collect": slots}, "rule: a slot for each worker")
    return draft


def _is_chosen(given: Draft, key: str) -> bool:
    return key in given.config.collect.model_fields_set


def _for_outside(given: Draft, draft: Draft) -> tuple[int, int]:
    """An actor without simulators would hold up its slots, so there are as few as can be."""
    config = draft.config
    slots = config.collect.slots if _is_chosen(given, "slots") else config.replay.shards
    return _divisible_streams(given, config.collect.streams, slots), slots


def _for_single_instance(given: Draft, vector_size: int | None) -> tuple[int, int]:
    streams, slots = vector_size or 1, 1
    for key, only in (("streams", streams), ("slots", slots)):
        if _is_chosen(given, key) and getattr(given.config.collect, key) != only:
            given.refuse(f"collect.{key}", f"must be {only} with env.single_instance. Remove it")
    return streams, slots


def _for_vector(given: Draft, draft: Draft, size: int) -> tuple[int, int]:
    """Each slot is one vector environment."""
    streams, slots = draft.config.collect.streams, draft.config.collect.slots
    if not _is_chosen(given, "streams"):
        return slots * size, slots
    if not _is_chosen(given, "slots"):
        slots = max(streams // size, 1)
    if streams != slots * size:
        given.refuse(
            "collect.streams",
            f"must be {size} times collect.slots, since {draft.config.env.id} is a vector "
            f"environment of {size} copies. Change it, or let the factory take a `num_envs` "
            "argument",
        )
    return streams, slots


def _for_copies(given: Draft, draft: Draft) -> tuple[int, int]:
    config = draft.config
    streams, slots, shards = config.collect.streams, config.collect.slots, config.replay.shards
    if _is_chosen(given, "slots"):
        return _divisible_streams(given, streams, slots), slots
    most = slots if config.lockstep else max(slots, usable_cores())
    counts = range(shards, max(most, shards) + 1, shards)
    return streams, max((count for count in counts if streams % count == 0), default=1)


def _divisible_streams(given: Draft, streams: int, slots: int) -> int:
    """Rounds the default number of streams up to a multiple of the slots."""
    if streams % slots and _is_chosen(given, "streams"):
        problem = f"is {slots}, which does not divide collect.streams, {streams}"
        given.refuse("collect.slots", f"{problem}. Change one of them")
    return math.ceil(streams / slots) * slots
