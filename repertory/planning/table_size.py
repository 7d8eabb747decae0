"""Raises the default of `replay.bytes` until a buffer holds the rows that the user asked for."""

import dataclasses

from repertory.agent.plan import Plan
from repertory.config.draft import Draft
from repertory.experience.layout import MAX_PAYLOAD_BYTES, Layout


def with_room_for_rows(draft: Draft, plan: Plan) -> Plan:
    chosen = draft.config.replay.model_fields_set
    if "rows" not in chosen or "bytes" in chosen or not plan.mode.collects:
        return plan
    if plan.layout.is_queue or plan.layout.row_bytes > MAX_PAYLOAD_BYTES:
        return plan
    # Pages grow with the budget, so it can take more than one raise.
    while (missing := _missing_bytes(plan.layout)) > 0:
        replay = plan.config.replay
        replay = replay.model_copy(update={"bytes": replay.bytes + replay.shards * missing})
        config = plan.config.model_copy(update={"replay": replay})
        origins = plan.origins | {"replay.bytes": "rule: room for replay.rows"}
        plan = dataclasses.replace(plan, config=config, origins=origins)
    return plan


def _missing_bytes(layout: Layout) -> int:
    """What one shard lacks to hold its rows, even if they do not compress."""
    return layout.bytes_for(layout.spec.max_rows // layout.block_rows) - layout.room
