import collections
import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from repertory.errors import InputError
from repertory.experience.rows import is_step
from repertory.transport.refusals import Conflict, Malformed, NoRoom
from repertory_replay.store import DataLost, TableStore
from repertory_replay.table import ReplayTable
from tests.replay.tables import BLOCK_ROWS, block, buffer, queue


def opened(store, layout, next_report=0, run_id="run", lockstep=False):
    layout.validate()
    return ReplayTable(layout, TableStore(store, run_id, layout), next_report, 0, lockstep)


def parts(fetch):
    return fetch.rows, fetch.reports


def fill(table, rounds, **contents):
    """Inserts and consumes, and returns the fetches' windows."""
    layout, windows = table.layout, []
    for _ in range(rounds):
        slots = range(layout.slots)
        table.insert([block(layout, s, table.next_sequence(s), **contents) for s in slots])
        while fetch := table.fetch():
            windows.append(layout.windows(fetch.rows))
            table.acknowledge()
    return windows


def test_queue_delivers_whole_rounds_in_slot_order_whoever_is_first(store):
    table = opened(store, queue(slots=2))
    table.insert([block(table.layout, 1, 0), block(table.layout, 1, 1)])
    assert table.fetch() is None
    table.insert([block(table.layout, 0, 0, steps=5)])
    rows, reports = parts(table.fetch())
    assert rows == block(table.layout, 0, 0, steps=5).rows + block(table.layout, 1, 0).rows
    assert [(report.position, report.steps) for report in reports] == [(0, 5), (1, 8)]
    assert table.fetch() is None


@pytest.mark.parametrize("lag", [0, 1])
def test_queue_gives_credit_for_only_lag_batches_ahead(store, lag):
    table = opened(store, queue(slots=1, lag=lag))
    table.insert([block(table.layout, 0, sequence) for sequence in range(lag + 1)])
    table.fetch()
    with pytest.raises(Malformed, match="credit"):
        table.insert([block(table.layout, 0, lag + 1)])
    table.acknowledge()
    assert table.credit == lag + 2


def test_warm_up_is_counted_but_pays_for_no_samples(store):
    table = opened(store, buffer(slots=1, windows=16, ratio=2, warmup=3 * BLOCK_ROWS))
    assert [len(windows) for windows in fill(table, 5)] == [0, 0, 16, 16]


def test_buffer_draws_every_step_equally_often_and_no_other_row(store):
    table = opened(store, buffer(slots=1, windows=30_000, ratio=1000, warmup=0))
    for sequence, steps in enumerate([8, 1, 0, 8, 3, 8, 2]):
        table.insert([block(table.layout, 0, sequence, steps)])
    windows = table.layout.windows(table.fetch().rows)
    assert is_step(windows["flags"][:, 0]).all()
    assert (windows["place"][:, 1] == windows["place"][:, 0] + 1).all()
    assert (windows["position"][:, 1] == windows["position"][:, 0]).all()
    counts = collections.Counter(map(tuple, windows[:, 0][["position", "place"]].tolist()))
    assert len(counts) == 30
    assert all(850 < count < 1150 for count in counts.values())


def test_row_budget_evicts_the_oldest_blocks(store):
    table = opened(store, buffer(windows=200, ratio=20, rows=12 * BLOCK_ROWS))
    fill(table, 30)
    assert set(fill(table, 1)[-1]["position"].ravel()) == set(range(50, 62))
    assert table.stored_blocks == 12


def test_byte_budget_holds_in_redis_while_the_table_turns_over(store):
    layout = buffer(windows=1, ratio=0.05, padding=700, size=4_000_000)
    table = opened(store, layout)
    fill(table, 3 * layout.capacity_blocks // 2)
    used = sum(store.memory_usage(key, samples=0) for key in store.scan_iter())
    assert 3_400_000 < layout.capacity_blocks * layout.block_bytes < used < 4_000_000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"maxmemory": 10_000_000}, "needs .* bytes when full, and Redis has"),
        ({"maxmemory": 2**30, "maxmemory-policy": "allkeys-lru"}, "may evict"),
    ],
)
def test_redis_that_cannot_keep_the_table_is_refused_at_the_start(store, settings, message):
    for key, value in settings.items():
        store.config_set(key, value)
    with pytest.raises(NoRoom, match=message):
        opened(store, buffer())


def test_band_that_could_block_both_sides_is_refused():
    layout = buffer()
    layout.spec.limiter.band -= 1
    with pytest.raises(InputError, match="band must be at least 32"):
        layout.validate()


@given(
    slots=st.integers(1, 5),
    windows=st.integers(1, 100),
    ratio=st.sampled_from([0.1, 1 / 3, 1.0, 7.7, 64.0]),
    warmup=st.integers(0, 60),
    seed=st.integers(0, 1000),
)
def test_any_accepted_limiter_keeps_its_band_and_never_blocks_both_sides(
    store, slots, windows, ratio, warmup, seed
):
    store.flushall()
    layout, rng = buffer(slots, windows, ratio, warmup), random.Random(seed)
    table = opened(store, layout)
    inserted = counted = trained = versions = 0
    in_flight, granted_at = collections.deque(), {}
    for _ in range(150):
        for sequence in range(len(granted_at), table.credit):
            granted_at[sequence] = versions
        moves = [slot for slot in range(slots) if table.next_sequence(slot) < table.credit]
        while fetch := table.fetch():
            in_flight.append(fetch)
        moves += ["learn"] * len(in_flight)
        assert moves, "deadlock"
        if (move := rng.choice(moves)) == "learn":
            rows, reports = parts(in_flight.popleft())
            counted += sum(report.steps for report in reports)
            lags = [versions - granted_at[report.position // slots] for report in reports]
            assert max(lags, default=0) <= math.ceil(layout.spec.limiter.band / windows)
            trained += len(layout.windows(rows))
            versions += bool(rows)
            table.acknowledge()
            assert trained <= ratio * max(counted - warmup, 0) + 1e-3
        else:
            steps = rng.choice([0, 3, BLOCK_ROWS, BLOCK_ROWS])
            inserted += table.insert([block(layout, move, table.next_sequence(move), steps)])
        assert ratio * (inserted - warmup) - trained <= layout.spec.limiter.band + 1e-3


def test_new_epoch_keeps_a_buffer_and_delivers_each_report_once(store):
    layout = buffer(slots=2, windows=8, warmup=16)
    table = opened(store, layout)
    fill(table, 3)
    table.insert([block(layout, 0, 3), block(layout, 1, 3)])
    table.fetch()  # The learner counts position 6, but its acknowledgement is lost.
    again = opened(store, layout, next_report=7)
    assert (again.stored_blocks, again.next_sequence(0), again.next_sequence(1)) == (8, 4, 4)
    rows, reports = parts(again.fetch())
    assert len(layout.windows(rows)) == 8
    assert [report.position for report in reports] == [7]


def test_new_epoch_keeps_blocks_that_wait_for_a_slower_slot(store):
    layout = buffer(slots=2, warmup=100)
    opened(store, layout).insert([block(layout, 1, 0), block(layout, 1, 1)])
    again = opened(store, layout)
    assert (again.next_sequence(0), again.next_sequence(1)) == (0, 2)


def test_new_epoch_flushes_a_queue_and_counts_what_was_unread(store):
    layout = queue()
    opened(store, layout).insert([block(layout, s, r) for r, s in [(0, 0), (0, 1), (1, 0)]])
    again = opened(store, layout, next_report=2)
    assert (again.dropped_blocks, again.stored_blocks, again.fetch()) == (1, 0, None)


def test_two_runs_share_a_redis_without_mixing(store):
    tables = {x: opened(store, buffer(), run_id=f"run{x}") for x in (1, 2)}
    for _ in range(3):
        for x, table in tables.items():
            assert set(np.concatenate(fill(table, 2, x=x))["x"].ravel()) == {x}


@pytest.mark.parametrize(
    ("change", "message"),
    [({"rows": b"short"}, "rows has 5 bytes"), ({"sequence": 1}, "sequence is 1"), ({}, "in x")],
)
def test_bad_block_is_refused_and_nothing_beside_it_is_stored(store, change, message):
    table = opened(store, queue())
    bad = block(table.layout, 1, 0, x=0 if change else np.nan)
    for name, value in change.items():
        setattr(bad, name, value)
    with pytest.raises(Malformed, match=message):
        table.insert([block(table.layout, 0, 0), bad])
    assert (table.stored_blocks, store.keys()) == (0, [])


def test_stored_table_of_another_shape_is_refused(store):
    fill(opened(store, buffer()), 1)
    with pytest.raises(Conflict, match="does not match"):
        opened(store, buffer(padding=1))


def test_emptied_redis_is_noticed(store):
    table = opened(store, buffer())
    table.insert([block(table.layout, 0, 0), block(table.layout, 1, 0)])
    store.flushall()
    with pytest.raises(DataLost):
        table.fetch()


@pytest.mark.parametrize("layout", [queue(slots=3), buffer(slots=3, windows=10, warmup=30)])
def test_in_lockstep_the_order_of_events_changes_no_fetch(store, layout):
    histories = []
    for seed in range(4):
        store.flushall()
        table, rng, history = opened(store, layout, lockstep=True), random.Random(seed), []
        while len(history) < 20:
            able = [slot for slot in range(3) if table.next_sequence(slot) < table.credit]
            if fetch := table.fetch():
                assert (able, table.fetch(), table.credit) == ([], None, table.next_sequence(0))
                history.append(fetch)
                table.acknowledge()
            else:
                slot = rng.choice(able)
                table.insert([block(layout, slot, table.next_sequence(slot), steps=7)])
        histories.append(history)
    assert histories[1:] == histories[:1] * 3
