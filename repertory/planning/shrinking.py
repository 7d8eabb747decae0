"""Lowers the defaults that size batches and blocks, until large observations fit."""

from collections.abc import Callable, Iterator

from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.config.references import value_at
from repertory.config.schema import ReplayConfig
from repertory.errors import InputError
from repertory.experience.layout import MAX_PAYLOAD_BYTES
from repertory.extend.needs import Need

_COMFORTABLE_BYTES = 2**27
"""The size to keep a fetch and a round within. As floats, pixels take four times as much."""
_LEAST_GAIN = 0.98
"""A halving must bring the excess below this share of what it was."""

_FLOORS = {
    "algo.updates_per_fetch": 1,
    "collect.block_length": 16,
    "collect.streams": 4,
    "algo.batch_size": 32,
    "algo.warmup_steps": 500,
}
"""The keys to halve, in this order. None goes below its floor while another is above its own."""


def shrunk(
    given: Draft, draft: Draft, plan_for: Callable[[Draft], Plan], warn: Callable[[str], None]
) -> Draft:
    """`draft` with lower values where they are needed, for keys that are not in `given`."""
    plan, lowered = plan_for(draft), dict[str, int]()
    for floors in (_FLOORS, dict.fromkeys(_FLOORS, 1)):
        while _excess(plan):
            for key, half in _halves(given, plan, floors):
                section, _, name = key.partition(".")
                trial = draft.ruled({section: {name: half}}, "rule: large observations")
                try:
                    smaller = plan_for(trial)
                    helps = _excess(smaller) < _LEAST_GAIN * _excess(plan)
                except InputError:  # The value may have to be a multiple of another.
                    continue
                if helps:
                    draft, plan, lowered[key] = trial, smaller, half
                    break
            else:  # No key helps.
                break
    if lowered:
        keys = ", ".join(f"{key} to {value:,}" for key, value in lowered.items())
        warn(f"The observations are large, so the defaults have shrunk: {keys}.")
    return draft


def _halves(given: Draft, plan: Plan, floors: dict[str, int]) -> Iterator[tuple[str, int]]:
    """The keys that may be halved, each with its half."""
    values = plan.config.model_dump()
    for key, floor in floors.items():
        half = (value_at(values, key) or 0) // 2
        if half >= floor and value_at(given.values, key) is None:
            yield key, half


def _excess(plan: Plan) -> float:
    """The sum of what is over its limit, each as a multiple of that."""
    if Need.BATCHES not in plan.mode.provides:
        return 0
    if plan.layout.row_bytes > MAX_PAYLOAD_BYTES:  # Nothing helps, and the layout's check says so.
        return 0
    layout, budget = plan.layout, max(plan.config.replay.bytes, ReplayConfig().bytes)
    shares = (
        layout.fetch_bytes / _COMFORTABLE_BYTES,
        layout.slots * layout.block_bytes / _COMFORTABLE_BYTES,
        layout.needed_bytes * plan.config.replay.shards / budget,
    )
    return sum(share for share in shares if share > 1)
