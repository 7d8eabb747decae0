"""A table in arrival order."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repertory.experience.layout import ROUNDS_AHEAD
from repertory.transport.refusals import Malformed
from repertory_replay.arrival import ArrivalTable
from repertory_replay.store import TableStore
from repertory_replay.table import ReplayTable
from tests.replay.tables import BLOCK_ROWS, block, buffer, queue


def opened(store, layout, next_report=0):
    layout.spec.in_arrival_order = True
    layout.validate()
    return ArrivalTable(layout, TableStore(store, "run", layout), next_report, 0)


def insert(table, slot, x=0.0):
    table.insert([block(table.layout, slot, table.next_sequence(slot), x=x)])


def drain(table):
    fetches = []
    while fetch := table.fetch():
        fetches.append(fetch)
        table.acknowledge()
    return fetches


@pytest.mark.parametrize("layout", [queue, buffer])
def test_one_slot_feeds_the_learner_while_all_others_are_silent(store, layout):
    table, reports = opened(store, layout(slots=4)), []
    for _ in range(40):
        insert(table, 2)
        reports += [report for fetch in drain(table) for report in fetch.reports]
    assert [report.position for report in reports] == list(range(40))


def test_block_beyond_its_slots_credit_is_refused(store):
    table = opened(store, queue(slots=2))
    while table.next_sequence(0) < table.credit_of(0):
        insert(table, 0)
    with pytest.raises(Malformed, match="credit"):
        insert(table, 0)
    insert(table, 1)


@given(moves=st.lists(st.integers(0, 3), max_size=120), lag=st.integers(0, 2))
def test_queue_delivers_each_block_once_and_overshoots_by_a_bounded_amount(store, moves, lag):
    store.flushall()
    table, sent, seen = opened(store, queue(slots=3, lag=lag)), 0, []
    for move in [*moves, 3]:
        if move == 3:
            for fetch in drain(table):
                seen += list(table.layout.windows(fetch.rows)["x"][::2, 0, 0])
            assert all(table.next_sequence(slot) < table.credit_of(slot) for slot in range(3)) or (
                sent > len(seen)
                and any(table.next_sequence(s) < table.credit_of(s) for s in range(3))
            )
        elif table.next_sequence(move) < table.credit_of(move):
            insert(table, move, x=sent)
            sent += 1
        assert table.limiter.balance <= table.limiter.band + ROUNDS_AHEAD * 3 * BLOCK_ROWS
    assert seen == list(range(sent - sent % 3))


def test_buffer_that_was_balanced_has_its_gaps_filled_first(store):
    layout = buffer(slots=2, warmup=10 * BLOCK_ROWS)
    balanced = ReplayTable(layout, TableStore(store, "run", layout), 0, 0)
    balanced.insert([block(layout, 1, 0), block(layout, 1, 1)])
    table = opened(store, buffer(slots=2, warmup=10 * BLOCK_ROWS))
    assert table.committed == 0
    insert(table, 1)
    insert(table, 1)
    assert (table.committed, table.stored_blocks) == (4, 4)
