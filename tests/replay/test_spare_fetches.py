"""Spare fetches travel beside those that are due, and change nothing for them or for credit."""

import asyncio

import numpy as np
import pytest

from repertory.transport.refusals import Malformed
from repertory.v1 import experience_pb2 as pb
from repertory_replay.arrival import ArrivalTable
from repertory_replay.spare import SpareFetches
from repertory_replay.store import TableStore
from repertory_replay.table import ReplayTable
from tests.replay.tables import block, buffer, queue


def trained(store, layout, kind=ArrivalTable, **options):
    """A table whose learner has made the updates for one block of each slot."""
    table = kind(layout, TableStore(store, "run", layout), 0, 0, **options)
    table.insert([block(layout, slot, 0) for slot in range(layout.slots)])
    while table.fetch():
        table.acknowledge()
    return table


def all_spare(spare):
    """Those that it sends without an acknowledgement, resting between them."""

    async def take():
        fetches = []
        while fetch := spare.fetch():
            fetches.append(fetch)
            assert spare.fetch() is None
            await spare.rested.wait()
            spare.rested.clear()
        return fetches

    spare.rested = asyncio.Event()
    return asyncio.run(take())


def spare_of(table):
    spare = SpareFetches(table, lambda: spare.rested.set())
    return spare


@pytest.mark.parametrize("kind", [ReplayTable, ArrivalTable])
def test_spare_fetches_cost_nothing_and_hold_up_no_fetch_that_is_due(store, kind):
    table = trained(store, layout := buffer(slots=2, windows=8), kind)
    spare, credit = spare_of(table), table.credit_of(0)
    assert len(all_spare(spare)) == 2
    assert (table.limiter.balance, table.owed_fetches, table.learner_has_work) == (0, 0, False)
    spare.acknowledge(b"")
    assert (table.limiter.balance, table.credit_of(0)) == (0, credit)

    table.insert([block(layout, slot, 1) for slot in range(2)])
    (early,) = all_spare(spare)
    assert not early.reports
    assert set(layout.windows(early.rows)["position"][:, 0]) <= {0, 1}, "Only reported blocks."
    assert [len(table.fetch().reports) for _ in range(2)] == [2, 0]


def test_there_is_none_in_a_warm_up_a_queue_or_lockstep_or_after_a_halt(store):
    halted = trained(store, buffer())
    halted.start_draining(ends_fetches=False)
    assert halted.spare_draw() is None
    for layout, options in [(buffer(warmup=100), {}), (queue(), {}), (buffer(), {"lockstep": 1})]:
        store.flushall()
        assert trained(store, layout, ReplayTable, **options).spare_draw() is None


def test_spare_fetch_sets_the_priorities_of_its_own_windows(store):
    layout = buffer(slots=2, windows=8)
    layout.spec.sampler = pb.SAMPLER_PRIORITIZED
    spare = spare_of(trained(store, layout))
    with pytest.raises(Malformed, match="no spare fetch is outstanding"):
        spare.acknowledge(b"")

    def places(fetch):
        return layout.windows(fetch.rows)[["position", "place"]][:, 0].tolist()

    first = places(all_spare(spare)[0])
    spare.acknowledge(np.array([1e9 if x == first[0] else 1 for x in first], "<f4").tobytes())
    assert places(*all_spare(spare)) == [first[0]] * 8
