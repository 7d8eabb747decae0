"""Whatever a spec or a block holds, it is refused by name or does no harm."""

import math
from contextlib import suppress

import numpy as np
import pytest
from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st

from repertory.errors import InputError
from repertory.experience.layout import Layout
from repertory.experience.rows import DTYPES, is_step
from repertory.transport.refusals import Malformed, NoRoom
from repertory.v1 import experience_pb2 as pb
from repertory_replay.store import TableStore
from repertory_replay.table import ReplayTable
from tests.fuzzing import damaged, times
from tests.replay.tables import block, buffer, queue

SIZES = st.sampled_from([0, 1, 2, 3, 4, 2**16, 2**31, 2**32 - 1])
FIELDS = st.builds(
    pb.Field,
    name=st.sampled_from(["", "f4", "y", "x", "flags"]),
    dtype=st.sampled_from([*sorted(DTYPES), "O", ""]),
    shape=st.lists(SIZES, max_size=4) | st.just([1] * 70),
)
CHANGES = {
    **dict.fromkeys(["block_streams", "block_length", "fetch_windows"], SIZES),
    **{f"window.{name}": SIZES for name in ("history", "length", "lookahead", "stride")},
    **dict.fromkeys(["max_rows", "max_bytes", "limiter.warmup_steps"], st.integers(0, 2**64 - 1)),
    **dict.fromkeys(["limiter.ratio", "limiter.band"], st.floats()),
    "sampler": st.integers(0, 4),
}


def opened(store, layout):
    store.flushall()
    return ReplayTable(layout, TableStore(store, "run", layout), 0, 0)


def moments(mean, variance):
    return {"mean": np.float64(mean).tobytes(), "variance": np.float64(variance).tobytes()}


@times(4)
@given(data=st.data(), make=st.sampled_from([queue, buffer]), extra=st.lists(FIELDS, max_size=2))
def test_any_spec_is_refused_or_makes_a_table_within_its_budgets(store, data, make, extra):
    spec = make().spec
    spec.fields.extend(extra)
    for key in data.draw(st.lists(st.sampled_from(list(CHANGES)), max_size=3)):
        part, _, name = key.rpartition(".")
        setattr(getattr(spec, part) if part else spec, name, data.draw(CHANGES[key]))
    layout = Layout(spec, 2)
    with suppress(InputError, NoRoom):
        layout.validate()
        assert layout.bytes_for(layout.capacity_blocks) <= spec.max_bytes
        assert 0 < layout.capacity_blocks * layout.block_rows <= spec.max_rows
        assert opened(store, layout).credit >= 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"max_rows": 2**60, "max_bytes": 2**60}, "table would take .* limit is 1,099,511,627,776"),
        ({"fields": [{"name": "y", "dtype": "int8", "shape": [2**20] * 2}]}, "rows would take"),
        ({"fields": [{"name": "y", "dtype": "int8", "shape": [0, 2**31]}]}, "rows would take"),
        ({"fields": [{"name": "y", "dtype": "int8", "shape": [1] * 70}]}, "at most 32 axes"),
        ({"fields": [{"dtype": "int8"}, {"name": "f4", "dtype": "int8"}]}, "different names"),
        ({"block_streams": 2**31, "limiter": {"band": 2**40}}, "A block would take"),
        ({"limiter": {"ratio": 1e-320}}, "ratio, the rows sampled for each step, must be from"),
        ({"limiter": {"band": 1e308, "ratio": 0.1}}, "band must be below"),
    ],
)
def test_spec_past_a_limit_is_refused(change, message):
    layout = buffer()
    layout.spec.MergeFrom(pb.TableSpec(**change))
    with pytest.raises(InputError, match=message):
        layout.validate()


def test_priorities_that_would_not_fit_in_memory_are_refused(store, monkeypatch):
    monkeypatch.setattr("repertory_replay.samplers.usable_memory", lambda: 10**7)
    layout = buffer()
    layout.spec.sampler = pb.SAMPLER_PRIORITIZED
    with pytest.raises(NoRoom, match="priorities need 16,777,216 bytes"):
        opened(store, layout)


@times(4)
@given(data=st.data())
def test_damaged_block_is_refused_whole_or_delivered_sound(store, data):
    table = opened(store, layout := queue(slots=1))
    report = {"episodes": {"returns": [1], "lengths": [2]}, "moments": {"x": moments(1, 1)}}
    sent = block(layout, 0, 0, report=report)
    size = layout.block_bytes
    with suppress(DecodeError):
        sent.report.ParseFromString(data.draw(damaged(sent.report.SerializeToString())))
    sent.rows = data.draw(st.binary(min_size=size, max_size=size) | damaged(sent.rows))
    try:
        steps = table.insert([sent])
    except Malformed:
        assert (table.stored_blocks, store.keys()) == (0, [])
        return
    fetch = table.fetch()
    rows, (report,) = layout.windows(fetch.rows), fetch.reports
    assert fetch.rows == sent.rows
    assert np.isfinite(rows["x"]).all()
    assert steps == report.steps == is_step(rows["flags"][:, :-1]).sum()
    assert len(report.episodes.returns) == len(report.episodes.lengths) <= steps
    assert all(map(math.isfinite, report.episodes.returns))


@pytest.mark.parametrize(
    ("report", "message"),
    [
        ({"episodes": {"returns": [1, 2], "lengths": [1]}}, "2 returns, but 1 lengths"),
        ({"episodes": {"returns": [1], "lengths": [0]}}, "end with one of the block's steps"),
        ({"episodes": {"returns": [1] * 9, "lengths": [1] * 9}}, "one of the block's steps"),
        ({"episodes": {"returns": [math.nan], "lengths": [1]}}, "finite returns"),
        ({"episodes": {"returns": [1e308] * 2, "lengths": [1] * 2}}, "finite returns"),
        ({"episodes": {"agent_returns": [1]}}, "1 agent_returns, but needs 0"),
        ({"moments": {"x": moments([1, 2], [1])}}, "moments of 'x'"),
        ({"moments": {"x": {"mean": b"odd", "variance": b"odd"}}}, "moments of 'x'"),
        ({"moments": {"x": moments(math.nan, 1)}}, "moments of 'x'"),
        ({"moments": {"x": moments(0, math.inf)}}, "moments of 'x'"),
        ({"moments": {"x": moments(0, -1)}}, "moments of 'x'"),
    ],
)
def test_bad_report_is_refused_by_name(store, report, message):
    table = opened(store, layout := queue())
    with pytest.raises(Malformed, match=f"^report.*{message}"):
        table.insert([block(layout, 0, 0), block(layout, 1, 0, report=report)])
    assert store.keys() == []
