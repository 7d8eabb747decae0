"""Lowers the defaults that size batches and blocks, until large observations fit."""

from collections.abc import Callable
from contextlib import suppress

from repertory.agent.plan import Plan
from repertory.config.draft import Draft, flattened
from repertory.config.schema import ReplayConfig
from repertory.errors import InputError
from repertory.experience.layout import MAX_PAYLOAD_BYTES

_COMFORTABLE_BYTES = 2**27
"""For a fetch, and for a round. As floats, an update's pixels take four times as much."""

# Each with the least that it is lowered to while another can still be.
_KEYS = {
    "algo.updates_per_fetch": 1,
    "collect.block_length": 16,
    "collect.streams": 4,
    "algo.batch_size": 32,
    "algo.warmup_steps": 500,
}


def shrunk(draft: Draft, planned: Callable[[dict[str, int]], Plan]) -> dict[str, int]:
    """New defaults by dotted key, if any are needed. `planned` makes a plan with such defaults."""
    given, lowered = dict(flattened(draft.values)), dict[str, int]()
    plan = planned(lowered)
    for floors in (_KEYS, dict.fromkeys(_KEYS, 1)):
        while excess := _excess(plan):
            now = dict(flattened(plan.config.model_dump()))
            for key, least in floors.items():
                if key in now and key not in given and now[key] // 2 >= least:
                    with suppress(InputError):  # It may have to be a multiple of another.
                        if (
                            _excess(trial := planned(lowered | {key: now[key] // 2}))
                            < 0.98 * excess
                        ):
                            lowered[key], plan = now[key] // 2, trial
                            break
            else:
                break
    return lowered


def _excess(plan: Plan) -> float:
    """The sum of what is over its limit, each as a multiple of that."""
    if plan.trials or plan.layout.row_bytes > MAX_PAYLOAD_BYTES:  # The layout's own check says so.
        return 0
    layout, budget = plan.layout, max(plan.config.replay.bytes, ReplayConfig().bytes)
    shares = (
        layout.fetch_bytes / _COMFORTABLE_BYTES,
        layout.slots * layout.block_bytes / _COMFORTABLE_BYTES,
        layout.needed_bytes * plan.config.replay.shards / budget,
    )
    return sum(share for share in shares if share > 1)
