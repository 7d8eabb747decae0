"""What a simulator says it did, and reports in `info`, reaches the rows and the report."""

import grpc
import numpy as np
import pytest

from repertory.client import Simulator
from repertory.errors import InputError
from repertory.experience.rows import CORRECTED, is_step
from tests.actor.outside.batchers import LONE, step
from tests.waiting import until

MIXED = {
    "observation": {"type": "Box", "shape": 2},
    "action": {
        "type": "Dict",
        "spaces": {
            "dose": {"type": "Box", "shape": 1, "low": 10, "high": 11},
            "valve": {"type": "Discrete", "n": 3, "start": 5},
        },
    },
}


def test_action_taken_is_stored_in_the_place_of_the_one_given(bench_for):
    bench = bench_for(MIXED)
    with Simulator(bench.address) as simulator:
        simulator.start([0, 0])
        simulator.step([1, 0], 0, action_taken={"dose": [10.5], "valve": 7})
        given = simulator.step([2, 0], 0, info={"action_taken": {"dose": [99], "valve": 5}})
        simulator.step([3, 0], 0, terminated=True, action_taken=given)
    until(lambda: bench.blocks)
    assert (bench.rows()["flags"][:4] & CORRECTED != 0).tolist() == [True, True, False, False]
    actions = bench.rows()["action"]
    assert actions[:2].tolist() == [[2, 10.5], [0, 11]]
    assert actions[2, 0] == given["valve"] - 5


def test_numbers_of_info_are_reported_and_the_rest_is_left_out(bench_for):
    bench = bench_for()
    info = {"heat": np.float32(2), "arm": {"is_stuck": True}, "name": "a", "bad": np.nan}
    with Simulator(bench.address) as simulator:
        simulator.start([0, 0])
        simulator.step([1, 0], 0, info=info | {"picture": np.zeros(3)})
    (block,) = until(lambda: bench.blocks)
    totals = {name: total.sum for name, total in block.report.totals.items()}
    assert totals.items() >= {"info/heat": 2, "info/arm/is_stuck": 1}.items()
    assert not totals.keys() & {"info/name", "info/bad", "info/picture"}


def test_rows_have_the_costs_that_constraints_need(bench_for):
    bench = bench_for(constraints={"cost": 1})
    with Simulator(bench.address) as simulator:
        simulator.start([0, 0])
        for cost in (2, 0, 3):
            simulator.step([0, 0], 0, info={"cost": cost})
    until(lambda: bench.blocks)
    assert bench.rows()["info/cost"][:3].tolist() == [2, 0, 3]


@pytest.mark.parametrize(
    ("taken", "message"), [([3], "from 0 to 2"), ([0.5], "whole"), ([1, 1], "has 2 numbers")]
)
def test_action_taken_outside_the_space_is_refused(bench_for, taken, message):
    call = bench_for().call()
    call(step(0, 0, first=True))
    with pytest.raises(grpc.RpcError, match=f"action_taken.*{message}"):
        call(step(0, 0, action_taken=taken))


def test_client_names_an_action_taken_of_another_form(bench_for):
    with Simulator(bench_for(MIXED).address) as simulator:
        simulator.start([0, 0])
        with pytest.raises(InputError, match="action_taken is 3, but must have the form"):
            simulator.step([0, 0], 0, action_taken=3)


def test_client_goes_on_after_a_lost_call_and_the_broken_episode_has_no_return(bench_for):
    bench = bench_for(LONE)
    with Simulator(bench.address) as simulator:
        simulator.start([0, 0])
        simulator.step([1, 0], 1)
        simulator._policy._responses.cancel()
        assert simulator.step([2, 0], 2) in range(3)
        simulator.step([3, 0], 3, terminated=True)
        simulator.start([4, 0])
        simulator.step([5, 0], 5, terminated=True)
    until(lambda: not bench.batcher.calls and bench.returns())
    rows = bench.rows()
    assert sorted(rows[is_step(rows["flags"])]["reward"]) == [1, 3, 5]
    assert bench.returns() == [5]
