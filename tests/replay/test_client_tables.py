"""Tables that belong to no run, through the Python client."""

import numpy as np
import pytest

from repertory import InputError, RunError
from repertory.client import Replay

FIELDS = {"count": "int32", "position": ("float32", (2,))}


def rows(start, stop):
    counts = np.arange(start, stop)
    return {"count": counts, "position": np.stack([counts, -counts], 1)}


@pytest.fixture
def replay(client):
    with Replay(client.address) as replay:
        yield replay


def test_every_transition_is_sampled_equally_and_none_spans_two_inserts(replay):
    table = replay.create_table("walks", FIELDS, rows=1000, block_length=4)
    table.insert(rows(0, 10))
    table.insert(rows(100, 104))
    batch = replay.table("walks").sample(12_000, seed=1)
    assert (batch["count"][:, 1] == batch["count"][:, 0] + 1).all()
    assert (batch["position"][..., 1] == -batch["count"]).all()
    starts, times = np.unique(batch["count"][:, 0], return_counts=True)
    assert starts.tolist() == [*range(9), 100, 101, 102]
    assert times.tolist() == pytest.approx([1000] * 12, rel=0.15)
    assert (table.sample(12_000, seed=1)["count"] == batch["count"]).all()


def test_full_table_drops_its_oldest_rows_and_outlives_its_service(start_service):
    with start_service() as address, Replay(address) as replay:
        table = replay.create_table("ring", FIELDS, rows=20, block_length=4)
        for start in range(0, 48, 8):
            table.insert(rows(start, start + 8))
    with start_service() as address, Replay(address) as replay:
        table = replay.create_table("ring", FIELDS, rows=20, block_length=4)
        assert table.read()["count"][:, :4].ravel().tolist() == list(range(28, 48))


def test_deleting_frees_the_name_and_redis(replay, store):
    table = replay.create_table("t", FIELDS)
    table.insert(rows(0, 3))
    with pytest.raises(RunError, match="exists with another spec"):
        replay.create_table("t", {"other": "bool"})
    table.delete()
    assert store.keys() == []
    with pytest.raises(InputError, match="there is none called 't'"):
        table.sample(1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"position": np.full((3, 2), np.nan)}, "in position that is not finite"),
        ({"position": np.zeros((3, 3))}, "position has shape"),
        ({"count": [0.5, 1, 2]}, "int32 cannot hold"),
        ({"colour": [1, 2, 3]}, "colour must be both"),
        (rows(0, 5000), "a request may have 992"),
    ],
)
def test_wrong_rows_are_refused_and_not_stored(replay, change, message):
    table = replay.create_table("t", FIELDS, rows=1000)
    with pytest.raises(InputError, match=message):
        table.insert(rows(0, 3) | change)
    with pytest.raises(RunError, match="holds no steps"):
        table.sample(1)


def test_wrong_requests_name_their_field(replay):
    with pytest.raises(InputError, match=r"spec\.name"):
        replay.create_table("a}b", FIELDS)
    with pytest.raises(InputError, match="max_rows is 1"):
        replay.create_table("t", FIELDS, rows=1)
    with pytest.raises(InputError, match="windows is 1000000"):
        replay.create_table("t", FIELDS).sample(10**6)
    with pytest.raises(RunError, match="No run is open"):
        replay.stop()
