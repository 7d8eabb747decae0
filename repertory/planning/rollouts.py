"""Fits the length of blocks to the number of copies, so that what is learned stays the same.

An algorithm's defaults are made for its usual number of copies. More copies share those same steps,
in shorter blocks. Where they can get no shorter, an on-policy batch takes only some of the copies'
rollouts.
"""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.config.schema import CollectConfig
from repertory.envs.check.clocks import steps_in_round
from repertory.extend.interface import Buffer, Queue
from repertory.planning.defaults import algorithm_defaults

_SHORTEST_WITH_CRITIC = 16
_BRIEF_ROLLOUT = 32
"""Below this, returns rest mostly on the value that they bootstrap from."""
_HARMLESS_SPAN = 4
"""The batches that a rollout may last before its age is worth a warning."""
_LEAST_ROUNDS = 10
"""A run with fewer blocks from each copy improves on its own experience too seldom."""
_AMPLE_ROUNDS = 100


@dataclass(frozen=True)
class Round:
    """One block from each copy."""

    streams: int
    length: int

    @classmethod
    def usual(cls, plan: Plan) -> Self:
        """The one that the algorithm's defaults make."""
        usual = CollectConfig.model_validate(algorithm_defaults(plan).get("collect", {}))
        return cls(usual.streams, usual.block_length)

    @property
    def steps(self) -> int:
        return self.streams * self.length

    @property
    def defaults(self) -> Draft:
        return Draft().ruled({"collect": {"block_length": self.length}}, "default for this task")


def shortened(given: Draft, draft: Draft, plan: Plan, usual: Round) -> Draft:
    """Sets `collect.block_length` so that the plan's copies take about the usual round's steps."""
    if not _has_more_copies(plan, usual):
        return draft
    unit = 1 if plan.layout.is_queue else plan.layout.window.length
    rollouts = plan.config.collect.rollouts or plan.config.collect.streams
    units = max(round(usual.steps / rollouts / unit), math.ceil(shortest_block(plan) / unit))
    if (length := unit * units) >= usual.length:
        return draft
    origin = f"rule: more copies than {usual.streams} share the same {usual.steps:,} steps"
    if "block_length" in given.config.collect.model_fields_set:
        # The user's length counts as brief only where this rule's would have.
        length = usual.length if plan.state_size else max(length, plan.config.collect.block_length)
    else:
        draft = draft.ruled({"collect": {"block_length": length}}, origin)
    if length < _BRIEF_ROLLOUT:
        draft = draft.filled({"algo": plan.algorithm.for_brief_rollouts}, "rule: brief rollouts")
    return draft


def shortest_block(plan: Plan) -> int:
    """The rows below which a block gets no shorter, however many copies there are."""
    table, length = plan.table, plan.config.collect.block_length
    if isinstance(table, Buffer):
        least = table.shortest_block
    elif plan.state_size:  # A memory learns only what lies within a rollout.
        least = length
    elif isinstance(table, Queue) and table.shortest_rollout:
        least = table.shortest_rollout
    else:
        least = _SHORTEST_WITH_CRITIC if plan.algorithm.critic else length
    least *= steps_in_round(plan.spaces)  # An agent that takes turns acts in only some of the rows.
    # The rows that neighbouring blocks share then add at most half to what is stored. A small
    # budget has room to spare for them, and would be overshot by large rounds.
    compact = 2 * plan.layout.window.overlap
    if budget := plan.config.steps:
        compact = min(compact, budget // (_AMPLE_ROUNDS * plan.config.collect.streams))
    return max(least, compact)


def spanning(given: Draft, draft: Draft, plan: Plan, usual: Round, can_regroup: bool) -> Draft:
    """Sets `collect.rollouts` where one from each copy would make too large a batch.

    A batch is whole blocks, so slots get narrower for it if one `can_regroup` their copies.
    """
    collect, chosen = plan.config.collect, given.config.collect.model_fields_set
    if not (plan.mode.collects and isinstance(plan.table, Queue)):
        return draft
    origin = f"rule: a batch stays near {usual.steps:,} steps"
    wanted = collect.rollouts
    if "rollouts" not in chosen and "block_length" not in chosen and _has_more_copies(plan, usual):
        is_short_enough = collect.block_length <= round(usual.steps / collect.streams)
        wanted = None if is_short_enough else max(usual.steps // collect.block_length, 1)
    if wanted is None or wanted >= collect.streams:
        return draft

    shards, width = plan.config.replay.shards, collect.slot_streams
    if can_regroup and "slots" not in chosen and wanted % (width * shards):
        must_divide = math.gcd(collect.streams, collect.rollouts or 0) // shards
        widths = range(1, min(width, wanted // shards) + 1)
        width = max((each for each in widths if must_divide % each == 0), default=width)
        draft = draft.ruled({"collect": {"slots": collect.streams // width}}, origin)
    rollouts = max(round(wanted / width / shards), 1) * width * shards
    if rollouts >= collect.streams:
        return draft
    return draft.filled({"collect": {"rollouts": rollouts}}, origin)


def check_rollouts(draft: Draft, plan: Plan) -> None:
    config, collect = plan.config, plan.config.collect
    if collect.rollouts is None:
        return
    key, unit = "collect.rollouts", collect.slot_streams * config.replay.shards
    if not isinstance(plan.table, Queue):
        problem = f"has no effect with {config.algo.name}, which is not on-policy"
        draft.refuse(key, f"{problem}. Remove it")
    if config.lockstep:
        draft.refuse(key, "has no effect in lockstep, whose batches hold every copy. Remove it")
    if collect.rollouts > collect.streams or collect.rollouts % unit:
        draft.refuse(
            key,
            f"is {collect.rollouts}, and must be at most the {collect.streams} of collect.streams, "
            f"and a multiple of the {unit} copies in a slot of each shard. Change it, or "
            "collect.slots",
        )


def drawbacks(plan: Plan, usual: Round) -> Iterator[str]:
    """What so many copies cost, where that could not be helped."""
    if not _has_more_copies(plan, usual):
        return
    collect, name, budget = plan.config.collect, plan.config.algo.name, plan.config.steps
    copies, rollouts, length = collect.streams, collect.batch_rollouts, collect.block_length
    if rollouts < copies and collect.balanced:
        at_once = rollouts * (1 + getattr(plan.table, "max_lag", 0))
        if at_once < copies:
            yield (
                f"Only {at_once:,} of the {copies:,} copies step at a time, so that {name} keeps "
                "its batch and its policy lag. For all to step, use ppo without collect.balanced, "
                f"or larger batches: collect.rollouts={copies}."
            )
    elif copies > _HARMLESS_SPAN * rollouts:
        yield (
            f"With {copies:,} copies, a rollout of {length} steps lasts {copies // rollouts} "
            "batches, so learning may take more steps. With up to "
            f"{_HARMLESS_SPAN * rollouts:,} copies, rollouts stay fresher."
        )
    if budget and copies * length > max(budget / _LEAST_ROUNDS, 2 * usual.steps):
        yield (
            f"The {copies:,} copies send {copies * length:,} steps at a time, of a budget of "
            f"{budget:,}, so the policy seldom learns from its own progress. Raise `steps`, or "
            "lower collect.streams or collect.block_length."
        )


def most_copies(plan: Plan) -> int:
    """How many copies could step at once with the same batch, and with none of the `drawbacks`.

    If the user has set the length of on-policy rollouts, they are to shorten those to match.
    """
    config, collect = plan.config, plan.config.collect
    if config.lockstep:
        return collect.streams
    is_set = not plan.origins["collect.block_length"].startswith(("default", "rule"))
    length = min(shortest_block(plan), collect.block_length)
    batch, most = collect.batch_rollouts * collect.block_length, math.inf
    if not isinstance(plan.table, Queue):
        length = collect.block_length if is_set else length
    elif is_set:
        length = max(length, _BRIEF_ROLLOUT)
        most = batch // length
    else:
        most = batch // length * (1 + plan.table.max_lag if collect.balanced else _HARMLESS_SPAN)
    return int(min(most, (config.steps or sys.maxsize) // (_LEAST_ROUNDS * length)))


def _has_more_copies(plan: Plan, usual: Round) -> bool:
    """Lockstep is left as it is, since its weights are to repeat."""
    config = plan.config
    return plan.mode.collects and not config.lockstep and config.collect.streams > usual.streams
