"""Lists and nested actions over gRPC."""

import grpc
import pytest

from repertory.client import Simulator
from repertory.v1 import acting_pb2 as pb
from tests.actor.outside.batchers import benched, outside_plan, step

ITEM = {"kind": {"type": "Discrete", "n": 2, "start": 5}, "at": {"type": "Box", "shape": 2}}
DOSE = {"type": "Box", "shape": 1, "low": 10, "high": 11}
SPACES = {
    "observation": {"type": "Sequence", "item": {"type": "Dict", "spaces": ITEM}},
    "action": {"type": "Tuple", "spaces": [DOSE, {"type": "Discrete", "n": 3, "start": -1}]},
    "action_mask": True,
}


@pytest.fixture
def served(service_loop):
    with benched(service_loop, outside_plan(SPACES, env__max_items=2)) as bench:
        yield bench


def test_python_client_sends_lists_and_gets_nested_actions(served):
    items = [{"kind": 6, "at": [0.5, 1.5]}, {"kind": 5, "at": [2, 3]}]
    with Simulator(served.address) as simulator:
        actions = [simulator.start(items, action_mask=[1, 0, 0])]
        actions += [simulator.step(items[:n], 0, action_mask=[0, 0, 1]) for n in (1, 0, 2, 2)]
    assert [choice for _, choice in actions] == [-1, 1, 1, 1, 1]
    assert all(served.plan.spaces.env_action.contains(action) for action in actions)
    first, second, none = [1, 0.5, 1.5, 6], [1, 2, 3, 5], [0] * 4
    assert served.rows()["observation"][:3].tolist() == [[first, second], [first, none], [none] * 2]


def test_description_gives_the_order_of_an_actions_values(served):
    (agent,) = served.stub.Describe(pb.DescribeRequest()).agents
    assert [(part.name, part.dtype) for part in agent.action_parts] == [
        ("0", "float32"),
        ("1", "int64"),
    ]
    assert agent.observation[0].shape == [2, 3]
    ((dose, choice),) = (action.values for action in served.call()(step(first=True)))
    assert 10 <= dose <= 11
    assert choice in (-1, 0, 1)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([0, 0, 5] * 3, "has 3 items, and env.max_items is 2"),
        ([0, 0, 5, 0], "has 4 numbers"),
        ([0, 0, 7], r"values\[2\] is 7.0, and must be a finite number from 5 to 6"),
    ],
)
def test_list_that_does_not_fit_is_refused(served, values, cause):
    with pytest.raises(grpc.RpcError, match=cause):
        served.call()(step(*values, first=True))
