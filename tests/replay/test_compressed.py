"""A compressed table gives what a plain one does, in less memory."""

import numpy as np
import pytest

from repertory.experience.compression import compressed
from repertory.transport.refusals import Conflict, Malformed
from repertory.v1 import experience_pb2 as pb
from repertory_replay.compressed_store import store_for
from repertory_replay.run_record import claim_run
from repertory_replay.store import DataLost
from repertory_replay.table import ReplayTable
from tests.replay.tables import block, buffer, queue, spec_of

PADDING = 2000


def opened(store, layout, is_compressed=True, run_id="run"):
    layout.spec.compressed = is_compressed
    layout.validate()
    return ReplayTable(layout, store_for(store, run_id, layout), 0, 0)


def as_frames(layout, plain):
    frames = compressed(plain.rows, layout.dtype.itemsize)
    return pb.Block(slot=plain.slot, sequence=plain.sequence, compressed_rows=frames)


def fill(table, rounds, x=lambda: 0.0):
    """The windows of all its fetches. Some blocks have few steps."""
    layout, fetched = table.layout, []
    for _ in range(rounds):
        blocks = [block(layout, s, table.next_sequence(s), 5 + s, x()) for s in range(layout.slots)]
        if layout.spec.compressed:
            blocks = [as_frames(layout, plain) for plain in blocks]
        table.insert(blocks)
        while fetch := table.fetch():
            fetched.append(layout.windows(layout.plain(fetch.rows)))
            table.acknowledge()
    return np.concatenate(fetched)


def noise(rng):
    return lambda: rng.random(1 + PADDING) * (rng.random(1 + PADDING) < 0.2)


@pytest.mark.parametrize("kind", [pb.SAMPLER_FIFO, pb.SAMPLER_UNIFORM, pb.SAMPLER_PRIORITIZED])
def test_it_gives_the_same_rows_as_a_plain_table_while_its_ring_turns(store, kind):
    found = []
    for run_id in ("plain", "compressed"):
        layout = (queue if kind == pb.SAMPLER_FIFO else buffer)(padding=PADDING, rows=100)
        layout.spec.sampler = kind
        table = opened(store, layout, run_id == "compressed", run_id)
        found.append(fill(table, 20, noise(np.random.default_rng(0))).tobytes())
    assert found[0] == found[1] != b""


def test_budget_counts_compressed_bytes_and_holds_after_a_restart(store):
    budget, rng = 2**22, np.random.default_rng(0)
    for _ in range(2):
        table = opened(store, buffer(padding=PADDING, size=budget))
        windows = fill(table, 300, noise(rng))
        used = sum(store.memory_usage(key) for key in store.scan_iter("*page*"))
        assert 0.7 * budget < used <= table.usage[0] <= budget
        assert table.stored_blocks * table.layout.block_bytes > 2 * budget
        held = store_for(store, "run", table.layout).journal().held(table.layout)
        assert len(held) == table.stored_blocks == len(list(store.scan_iter("*page*")))
        assert table.usage[1] == pytest.approx(len(held), abs=2)
        assert held.start - 4 <= windows["position"][-16:].min() < held.stop - 20


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frames: frames[1:], "has 9 frames, for 10 rows"),
        (lambda frames: [b"rubbish", *frames[1:]], "damaged"),
        (lambda frames: [frames[0][:-3], *frames[1:]], "damaged"),
        (lambda frames: [frames[0] + frames[1], *frames[1:]], "damaged"),
        (lambda frames: compressed(bytes(10**7), 10**6), "not one row"),
    ],
)
def test_bad_frames_are_refused_and_nothing_is_stored(store, change, message):
    table = opened(store, buffer(padding=PADDING))
    frames = as_frames(table.layout, block(table.layout, 0, 0)).compressed_rows
    with pytest.raises(Malformed, match=message):
        table.insert([pb.Block(compressed_rows=change(list(frames)))])
    assert not table.stored_blocks


def test_frames_are_checked_as_rows_are_and_need_a_compressed_table(store):
    table = opened(store, buffer())
    with pytest.raises(Malformed, match="x that is not finite"):
        table.insert([as_frames(table.layout, block(table.layout, 0, 0, x=np.nan))])
    plain = opened(store, buffer(), is_compressed=False, run_id="other")
    with pytest.raises(Malformed, match="needs a compressed table"):
        plain.insert([as_frames(plain.layout, block(plain.layout, 0, 0))])


def test_compressed_table_refuses_plain_rows(store):
    table = opened(store, buffer())
    with pytest.raises(Malformed, match="Send compressed_rows"):
        table.insert([block(table.layout, 0, 0)])
    assert not table.stored_blocks


def test_drain_pads_the_gap_of_a_slot_that_is_behind(store):
    layout = buffer()
    table = opened(store, layout)
    table.insert([as_frames(layout, block(layout, 1, 0))])
    table.start_draining()
    table.leftovers()
    stored = layout.plain(store_for(store, "run", layout).blocks(np.arange(2)))
    assert stored == bytes(layout.block_bytes) + block(layout, 1, 0).rows


def test_only_a_compressed_table_has_format_2_and_neither_opens_as_the_other(store):
    for run_id, number in (("plain", b"1"), ("compressed", b"2")):
        table = opened(store, buffer(), run_id == "compressed", run_id)
        claim_run(store, spec_of(table.layout, run_id), epoch=1)
        assert store.hget(f"repertory:{{{run_id}}}:run", "format") == number
        with pytest.raises(Conflict, match="does not match"):
            opened(store, buffer(), run_id != "compressed", run_id)


def test_pages_that_are_gone_are_noticed(store):
    table = opened(store, queue(slots=1))
    table.insert([as_frames(table.layout, block(table.layout, 0, 0))])
    store.unlink(*store.scan_iter("*page*"))
    with pytest.raises(DataLost):
        table.fetch()
