"""Copies of different speeds, on a clock of the test's own, around a table in a real Redis."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from repertory.v1.run_pb2 import Lease
from repertory_actor.block_writer import BlockWriter
from repertory_actor.local_copies import LocalCopies
from repertory_actor.replay_client import Assignment
from repertory_learner.modes.online import OnlineSource
from repertory_learner.modes.shards import Shards
from repertory_learner.training import Training
from repertory_replay.arrival import ArrivalTable
from repertory_replay.compressed_store import store_for
from tests.builders import CPU, acting_of, copies_for, plan_for

FACTIONS = f"{Path(__file__).parents[1] / 'path_toys.py'}:Factions"
SMALL = {"collect__streams": 8, "collect__slots": 8, "collect__block_length": 32}
KEYS = {
    "ppo": {"algo__passes": 2, "algo__learning_rate": 0.01},
    "impala": {"algo__learning_rate": 0.02},
    "dqn": {"algo__warmup_steps": 300, "algo__learning_rate": 0.01, "algo__updates_per_step": 0.1},
}


class Fleet:
    """An actor, a table and a learner. A step of copy c takes `ticks(c, now)`."""

    def __init__(self, store, monkeypatch, algo, ticks, **keys):
        keys = SMALL | KEYS[algo] | keys
        self.plan = plan = plan_for(FACTIONS, algo__name=algo, network__hidden=[8], **keys)
        self.now, self.batches, self._ticks, self._store = 0, [], ticks, store
        monkeypatch.setattr("repertory_actor.step_rate.monotonic", lambda: self.now)
        clock = SimpleNamespace(monotonic=lambda: self.now)
        monkeypatch.setattr("repertory_replay.table.time", clock)
        self.table, self.training = self.opened(), Training(plan, CPU)
        self._source = OnlineSource(self.training, Shards(self.training, "run", {0: None}))
        self._writer = BlockWriter(plan, "run", self)
        self._copies = LocalCopies(plan, self._writer)
        self._leases = {slot: Lease(slot=slot, id=1) for slot in range(8)}
        for lease in self._leases.values():
            self._copies.take(lease, 1, self._delayed, one_by_one=True)

    def opened(self):
        layout = self.plan.layout
        return ArrivalTable(layout, store_for(self._store, "run", layout), 0, seed=0)

    def insert(self, run_id, blocks, size):
        self.table.insert(blocks)

    def run(self, ticks):
        for self.now in range(self.now, self.now + ticks):  # noqa: B020
            credit = {slot: self.table.credit_of(slot) for slot in self._leases}
            self._writer.follow(Assignment(epoch=1, leases=self._leases, slot_credit=credit))
            self._copies.collector.use(self.training.weights, epoch=1)
            self._copies.advance()
            while fetch := self.table.fetch():
                self.training.count(fetch.reports, epoch=1)
                if fetch.rows:
                    self.batches.append(self._source._decode([fetch]))
                    self.training.learn(self.batches[-1], self.training.clock())
                self.table.acknowledge()
        return self

    def _delayed(self, index, count):
        copies, due = copies_for(self.plan, count, index), 0
        step = copies.step

        def start(actions):
            nonlocal due
            due = self.now + self._ticks(index, self.now)
            step(actions)

        copies.step, copies.receive = start, lambda: self.now >= due
        return copies


def odd_ones_slow(copy, now):
    return 10 if copy % 2 else 1


@pytest.mark.parametrize("algo", KEYS)
def test_slow_copies_have_as_much_say_as_fast_ones(store, monkeypatch, algo):
    fleet = Fleet(store, monkeypatch, algo, odd_ones_slow).run(1200)
    acting = acting_of(fleet.training)
    action, _ = acting.exploit({"observation": np.zeros((1, 1), np.float32)}, acting.empty_carry(1))
    assert action.tolist() == [1]
    # An episode takes a step and a reset. Waiting for the slow copies would leave 480 steps.
    assert fleet.training.counters.env_steps > 0.85 * 1200 * (4 + 4 / 10) / 2


def test_slow_copies_take_turns_so_that_every_batch_has_some(store, monkeypatch):
    batches = Fleet(store, monkeypatch, "ppo", odd_ones_slow).run(600).batches[5:]
    assert len(batches) > 5
    assert all(batch.weight.max() > 5 * batch.weight.min() for batch in batches)


def test_one_stall_changes_no_weight(store, monkeypatch):
    def stalling(copy, now):
        return 150 if (copy, now) == (3, 100) else 1

    batches = Fleet(store, monkeypatch, "ppo", stalling).run(400).batches
    assert len(batches) > 8
    assert all((batch.weight == 1).all() for batch in batches)
    assert not store.keys("*weights")


@pytest.mark.parametrize("keys", [{}, {"replay__prioritized": True}], ids=str)
def test_buffer_keeps_each_rows_weight_over_a_restart(store, monkeypatch, keys):
    """The mean rate is 0.55 of a fast copy's, and 5.5 times a slow one's."""
    fleet = Fleet(store, monkeypatch, "dqn", odd_ones_slow, algo__warmup_steps=10**4, **keys)
    table = fleet.run(700).opened()
    table.limiter.balance = fleet.plan.layout.fetch_rows
    fetch = table.fetch()
    reward = fleet.plan.layout.windows(fetch.rows)["reward"][:, 0]
    weights = np.frombuffer(fetch.weights, "<f4")
    assert np.median(weights[reward == 3]) == pytest.approx(5.5, rel=0.1)
    assert weights[reward == 3].min() > 1
    assert weights[reward == 1].min() == pytest.approx(0.55, rel=0.1)
    assert weights[reward == 1].max() <= 1
