import collections

import numpy as np
import pytest

from repertory.experience.rows import is_step
from repertory.transport.refusals import Malformed
from repertory.v1.experience_pb2 import SAMPLER_PRIORITIZED
from repertory_replay.store import TableStore
from repertory_replay.sum_tree import SumTree
from repertory_replay.table import ReplayTable
from tests.replay.tables import BLOCK_ROWS, block, buffer

WINDOWS = 8000


def opened(store, **budgets):
    """Each whole block pays for one fetch."""
    layout = buffer(slots=1, windows=WINDOWS, ratio=WINDOWS / BLOCK_ROWS, **budgets)
    layout.spec.sampler = SAMPLER_PRIORITIZED
    layout.spec.limiter.band *= 2
    layout.validate()
    return ReplayTable(layout, TableStore(store, "run", layout), 0, seed=0)


def add(table, steps=BLOCK_ROWS):
    table.insert([block(table.layout, 0, table.next_sequence(0), steps)])


def drawn(table):
    fetch = table.fetch()
    return table.layout.windows(fetch.rows)[:, 0], np.frombuffer(fetch.probabilities, "<f4")


def test_tree_does_not_drift_over_millions_of_updates():
    rng, tree = np.random.default_rng(0), SumTree(1000)
    for _ in range(200):
        tree[rng.integers(1000, size=10_000)] = 10.0 ** rng.uniform(-9, 9, 10_000)
        tree[rng.integers(1000, size=3)] = 1e12
    tree[np.arange(1000)] = 0
    tree[np.array([5, 700])] = np.array([1e-9, 3e-9])
    assert tree.total == 1e-9 + 3e-9
    shares = np.array([0, 0.24, 0.26, np.nextafter(1, 0), 1])
    assert tree.find(shares).tolist() == [5, 5, 700, 700, 700]


def test_windows_are_drawn_by_priority_and_new_ones_have_the_highest(store):
    table = opened(store)
    add(table)
    rows, chances = drawn(table)
    assert set(chances) == {1 / 8}
    table.acknowledge(np.where(rows["place"] == 2, 9, 1).astype("<f4").tobytes())
    add(table)
    rows, chances = drawn(table)
    expected = np.where((rows["position"] == 1) | (rows["place"] == 2), 9, 1) / (7 + 9 * 9)
    np.testing.assert_allclose(chances, expected, rtol=1e-6)
    counts = collections.Counter(zip(rows[["position", "place"]].tolist(), expected, strict=True))
    assert len(counts) == 16
    for (_, chance), count in counts.items():
        assert count == pytest.approx(WINDOWS * chance, rel=0.35)


def test_only_stored_steps_are_drawn_and_late_priorities_for_evicted_rows_are_ignored(store):
    table = opened(store, rows=6 * BLOCK_ROWS)
    add(table)
    table.fetch()
    for steps in [0, 0, 0, 0, 0, 5, 3]:
        add(table, steps)
    rows, _ = drawn(table)
    assert is_step(rows["flags"]).all()
    assert set(rows["position"]) == {6, 7}
    table.acknowledge(np.full(WINDOWS, 1e6, "<f4").tobytes())  # For block 0, where 6 now lies.
    table.acknowledge()
    add(table)
    assert set(drawn(table)[1]) == {1 / 16}


def test_new_epoch_draws_from_all_that_is_stored(store):
    table = opened(store)
    add(table)
    table.fetch()
    table.acknowledge(np.full(WINDOWS, 1e-9, "<f4").tobytes())
    again = opened(store)
    add(again)
    assert set(drawn(again)[1]) == {1 / 16}


@pytest.mark.parametrize("values", [[1.0], [0.0] * WINDOWS, [np.nan] * WINDOWS], ids=len)
def test_bad_priorities_are_refused(store, values):
    table = opened(store)
    add(table)
    table.fetch()
    with pytest.raises(Malformed, match="priorities"):
        table.acknowledge(np.array(values, "<f4").tobytes())
