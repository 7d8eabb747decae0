"""Drives tables of any accepted shape at random, beside a plain model of what they must do."""

import collections
import itertools
import random
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from repertory.experience.layout import Layout
from repertory.experience.rows import STEP
from repertory.v1 import experience_pb2 as pb
from repertory.v1.replay_pb2 import RECEIPT_DUPLICATE, RECEIPT_STALE, RECEIPT_STORED
from repertory.v1.replay_pb2 import InsertRequest as Insert
from repertory.v1.replay_pb2 import OpenRunRequest as Open
from repertory.v1.run_pb2 import RunSpec
from repertory_replay.limiter import Limiter
from repertory_replay.run import ActiveRun, checked_layout
from tests.fuzzing import times

BUFFERS = [pb.SAMPLER_UNIFORM, pb.SAMPLER_PRIORITIZED]
FIELDS = [pb.Field(name=name, dtype="uint32") for name in ("position", "stream", "row")]


@st.composite
def layouts(draw, samplers=(pb.SAMPLER_FIFO, *BUFFERS), windows=None):
    """Often with the narrowest band and the smallest ring that are accepted."""
    few, sampler = st.integers(1, 3), draw(st.sampled_from(samplers))
    slots, streams, length, stride = (draw(few) for _ in range(4))
    window = pb.Window(length=length, stride=stride, lookahead=draw(few), history=draw(few) - 1)
    if sampler == pb.SAMPLER_FIFO:
        block_length, windows, ratio, warmup = length, streams * draw(st.integers(1, 6)), 1, 0
    else:
        block_length, warmup = length + stride * (draw(few) - 1), draw(st.integers(0, 20))
        ratio = windows * length if windows else draw(st.sampled_from([0.1, 1 / 3, 1, 2.5, 7.7]))
        windows = windows or draw(st.integers(1, 12))
    fetch, round_cost = windows * length, ratio * slots * (streams * block_length)
    is_exact = sampler == pb.SAMPLER_FIFO and fetch % round_cost == 0
    band = (fetch + (0 if is_exact else round_cost)) * draw(st.sampled_from([1, 1, 1.5, 3]))
    spec = pb.TableSpec(
        name="t",
        fields=[*FIELDS, pb.Field(name="flags", dtype="uint8")],
        window=window,
        block_streams=streams,
        block_length=block_length,
        sampler=sampler,
        max_bytes=2**20,
        limiter=pb.Limiter(ratio=ratio, warmup_steps=warmup, band=band),
        fetch_windows=windows,
    )
    blocks = Layout(spec, slots).needed_blocks + draw(st.sampled_from([0, 0, 5]))
    spec.max_rows = blocks * streams * block_length
    return Layout(spec, slots)


class Model:
    """Plays the actors and the learner, and remembers all that they sent and heard."""

    def __init__(self, store, layout, seed, lockstep=False):
        store.flushall()
        self.store, self.layout, self.rng = store, layout, random.Random(seed)
        self.spec = RunSpec(id="run", slots=layout.slots, tables=[layout.spec], lease_seconds=60)
        if lockstep:
            self.spec.lockstep_seed = seed
        self.sent, self.epoch, self.heard = {}, 0, 0
        self.reopen()

    def reopen(self):
        self.epoch += 1
        request = Open(spec=self.spec, epoch=self.epoch, next_report=self.heard)
        self.run = ActiveRun(self.store, request, checked_layout(request))
        self.run.slots.balance(["actor"])
        self.table, self.in_flight, self.last = self.run.table, collections.deque(), None
        if self.layout.is_queue:
            assert self.table.dropped_blocks == len(self.sent) - self.heard
            self.sent, self.heard = {}, 0
        assert self.table.acknowledged == self.heard
        self.trained, self.first = 0, self.heard

    def steps(self, positions):
        if self.layout.is_queue:
            return len(positions) * self.layout.block_rows
        return sum(self.own_steps(position) for position in positions)

    def own_steps(self, position):
        return int(self.sent[position]["flags"][:, self.layout.new_rows].sum())

    @property
    def committed(self):
        return next(position for position in itertools.count() if position not in self.sent)

    @property
    def balance(self):
        """In exact arithmetic. Steps heard of in an earlier epoch are taken as trained on."""
        limiter = self.layout.spec.limiter
        unpaid = max(limiter.warmup_steps, self.steps(range(self.first)))
        return Fraction(limiter.ratio) * (self.steps(range(self.committed)) - unpaid) - self.trained

    def sequence(self, slot):
        return sum(position % self.layout.slots == slot for position in self.sent)

    def able_slots(self):
        return [s for s in range(self.layout.slots) if self.sequence(s) < self.run.credit_of(s)]

    def insert(self, slot):
        layout, sequence = self.layout, self.sequence(slot)
        position = sequence * layout.slots + slot
        rows = np.zeros((layout.spec.block_streams, layout.segment_rows), layout.dtype)
        rows["position"], (rows["stream"], rows["row"]) = position, np.indices(rows.shape)
        rows["flags"].flat = self.rng.choices([STEP, 0], [3, 1], k=rows.size)
        rows["flags"][0, layout.window.history] = STEP  # No actor stays without steps for long.
        lease = self.run.slots[slot].lease
        self.last = pb.Block(
            epoch=self.epoch, slot=slot, lease=lease, sequence=sequence, rows=rows.tobytes()
        )
        assert self.send(self.last) == RECEIPT_STORED
        self.sent[position] = rows

    def send(self, block):
        return self.run.insert(Insert(run_id="run", blocks=[block]))[0]

    def windows(self):
        """Where each window that a buffer may draw starts, as (position, stream, row)."""
        layout, window = self.layout, self.layout.window
        oldest = max(0, max(self.sent) + 1 - layout.spec.max_rows // layout.block_rows)
        starts = range(0, layout.spec.block_length - window.length + 1, window.stride)
        return [
            (position, stream, start)
            for position in range(oldest, self.committed)
            for stream, flags in enumerate(self.sent[position]["flags"])
            for start in starts
            if flags[start + window.history :][: window.length].any()
        ]

    def receive(self):
        while fetch := self.table.fetch():
            self.in_flight.append(fetch)
            windows = self.layout.windows(fetch.rows)
            assert len(windows) in (0, self.layout.spec.fetch_windows)
            if self.layout.is_queue:
                assert fetch.rows == b"".join(
                    self.sent[r.position].tobytes() for r in fetch.reports
                )
            elif len(windows):
                places = places_of(windows)
                assert set(places) <= set(self.windows())
                stored = [self.sent[p][s, row : row + windows.shape[1]] for p, s, row in places]
                assert fetch.rows == b"".join(window.tobytes() for window in stored)

    def count(self, fetch):
        for report in fetch.reports:
            assert (report.position, report.steps) == (self.heard, self.own_steps(self.heard))
            self.heard += 1

    def learn(self):
        self.count(fetch := self.in_flight.popleft())
        self.trained += bool(fetch.rows) * self.layout.fetch_rows
        assert not fetch.rows or self.balance > -1e-5
        priorities = [10 ** self.rng.uniform(-1, 1) for _ in range(len(fetch.probabilities) // 4)]
        self.table.acknowledge(np.array(priorities, "<f4").tobytes())


def places_of(windows):
    return windows[:, 0][["position", "stream", "row"]].tolist()


@given(layout=layouts(), lockstep=st.booleans(), seed=st.integers(0, 10**6))
def test_any_table_counts_exactly_and_never_blocks_both_sides(store, layout, lockstep, seed):
    model = Model(store, layout, seed, lockstep)
    rng = model.rng
    eagerness = rng.choice([0.1, 1, 10])
    for _ in range(60):
        model.receive()
        slots, chance = model.able_slots(), rng.random()
        assert slots or model.in_flight, "deadlock"
        if chance < 0.04:
            if model.in_flight and rng.random() < 0.5:
                model.count(model.in_flight[0])  # Its acknowledgement is lost.
            last = model.last
            model.reopen()
            assert last is None or model.send(last) == RECEIPT_STALE
        elif chance < 0.1 and model.last:
            assert model.send(model.last) == RECEIPT_DUPLICATE
        elif rng.random() * (len(slots) + eagerness * len(model.in_flight)) < len(slots):
            model.insert(rng.choice(slots))
        else:
            model.learn()
        assert model.table.limiter.balance == pytest.approx(float(model.balance), abs=1e-6)
        assert model.balance <= layout.spec.limiter.band + 1e-5
        assert model.table.committed == model.committed


@times(0.4)
@given(layout=layouts(BUFFERS, windows=2_000), seed=st.integers(0, 10**6))
def test_windows_are_drawn_as_often_as_their_weights_say(store, layout, seed):
    """Uniformly, or by priority, also once the ring has turned over."""
    layout.spec.max_bytes = 2**24
    model = Model(store, layout, seed)
    for _ in range(model.rng.randrange(3 * layout.capacity_blocks)):
        while not model.able_slots():  # Spends the balance without the cost of drawing.
            model.table.limiter.spend(layout.fetch_rows)
        model.insert(model.able_slots()[0])
    while not model.table.limiter.covers(layout.fetch_rows):
        model.insert(model.able_slots()[0])
    weights = dict.fromkeys(model.windows(), 1)
    if layout.is_prioritized:
        drawn = places_of(layout.windows(model.table.fetch().rows))
        weights |= {place: model.rng.choice([1, 3, 9]) for place in sorted(set(drawn))}
        model.table.acknowledge(np.array([weights[place] for place in drawn], "<f4").tobytes())
        model.table.limiter.balance += layout.fetch_rows
    counts = collections.Counter(places_of(layout.windows(model.table.fetch().rows)))
    assert counts.keys() <= weights.keys()
    expected = 2_000 * np.array(list(weights.values())) / sum(weights.values())
    chi_square = ((np.array([counts[place] for place in weights]) - expected) ** 2 / expected).sum()
    assert chi_square < len(weights) + 6 * (2 * len(weights)) ** 0.5 + 15


@times(4)
@given(
    ratio=st.floats(1e-9, 1e9),
    slots=st.integers(1, 2**16),
    rows=st.integers(1, 2**24),
    fetch=st.integers(1, 2**24),
    share=st.floats(0, 1),
)
def test_narrowest_band_of_any_scale_has_a_fetch_or_room_for_a_round(
    ratio, slots, rows, fetch, share
):
    limiter = Limiter(ratio, band=fetch + ratio * slots * rows, balance=share * fetch)
    assert limiter.covers(fetch) or limiter.room(rows) >= slots
