"""Copies that fail at their start are closed, so that workers can have their ports."""

import pytest

from repertory.envs.make.factory import EnvFactory
from repertory.envs.step import faults
from repertory.errors import RunError
from repertory.v1.run_pb2 import Lease
from repertory_actor.block_writer import BlockWriter
from repertory_actor.local_copies import LocalCopies
from tests.builders import copies_for, plan_for
from tests.toys import Toy


@pytest.mark.parametrize("moment", ["making", "reset"])
def test_no_copy_stays_open_when_the_third_cannot_start(monkeypatch, moment):
    made, closed = [], []

    class Licensed(Toy):
        def __init__(self, index):
            super().__init__()
            self.index = index
            self._ask_for_licence("making")
            made.append(self)

        def reset(self, *, seed=None, options=None):
            self._ask_for_licence("reset")
            return super().reset(seed=seed)

        def close(self):
            closed.append(self)

        def _ask_for_licence(self, now):
            if now == moment and self.index == 2:
                raise RunError("no licence is left")

    plan = plan_for("Toy", collect__streams=3, collect__slots=1)
    monkeypatch.setattr(faults, "_REMAKE_SECONDS", 0)
    monkeypatch.setattr(EnvFactory, "make", lambda _, index, count: Licensed(index))
    copies = LocalCopies(plan, BlockWriter(plan, "run", None))
    with pytest.raises(RunError, match="no licence is left"):
        copies.take(Lease(slot=0, id=1), 1, lambda first, count: copies_for(plan, count, first))
    copies.close()
    assert len(made) >= 2
    assert sorted(map(id, closed)) == sorted(map(id, made))
