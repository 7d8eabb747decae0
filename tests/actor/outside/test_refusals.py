"""A wrong request ends its own call, with the field's name, and nothing of it is stored."""

import math

import grpc
import numpy as np
import pytest

from repertory.errors import InputError
from repertory.experience.rows import is_step
from repertory.transport.server_auth import ServerAuth
from repertory.v1 import acting_pb2 as pb
from repertory_actor.outside import batcher as batcher
from repertory_actor.outside import service
from tests.actor.outside.batchers import LONE, Call, outside_plan, step
from tests.waiting import until

WRONG, ORDER = grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.FAILED_PRECONDITION
FULL = grpc.StatusCode.RESOURCE_EXHAUSTED
MASKED = {**LONE, "action_mask": True}
PARTS = {
    **LONE,
    "observation": {"type": "Dict", "spaces": {"gear": {"type": "Discrete", "n": 3}}},
}


def tensor(**fields):
    return pb.Step(observation=pb.Tensor(**fields))


def refusal(call, *steps):
    with pytest.raises(grpc.RpcError) as raised:
        call(*steps)
    return raised.value.code(), raised.value.details()


@pytest.mark.parametrize(
    ("wrong", "code", "field"),
    [
        (step(1, 2, 3), WRONG, "observation.values has 3"),
        (step(1, math.nan), WRONG, "observation.values[1] is nan"),
        (step(1e38, 1), WRONG, "observation.values[0] is 1e+38"),
        (tensor(data=np.float64([1, 2]).tobytes()), WRONG, "observation.data has 16 bytes"),
        (tensor(data=np.float32([1, np.inf]).tobytes()), WRONG, "observation.data[1] is inf"),
        (tensor(data=bytes(8), dtype="int32"), WRONG, "observation.dtype"),
        (tensor(values=[1, 2], shape=[2**31, 2**31]), WRONG, "observation.shape"),
        (tensor(values=[1, 2], data=bytes(8)), WRONG, "observation.data is set beside"),
        (pb.Step(), WRONG, "observation must be set"),
        (step(1, 2, reward=math.inf), WRONG, "reward is inf"),
        (step(1, 2, agent="bob"), WRONG, "agent is 'bob'"),
        (step(1, 2, info={"fuel": math.nan}), WRONG, "info['fuel']"),
        (step(1, 2, action_mask=[True]), WRONG, "action_mask has 1"),
        (step(1, 2, action_mask=[False] * 3), WRONG, "action_mask allows no"),
        (step(1, 2, first=True, terminated=True), WRONG, "first is set"),
        (step(1, 2, copy=1), WRONG, "copy 1 already has"),
        (step(1, 2, copy=1, first=True), ORDER, "first differs"),
        (step(1, 2, copy=5), ORDER, "first must be set"),
    ],
)
def test_wrong_step_is_refused_whole_and_others_go_on(bench_for, wrong, code, field):
    bench = bench_for(MASKED)
    good, bad = bench.call(), bench.call()
    good(step(0, 0, first=True))
    bad(step(0, 0, first=True), step(0, 0, copy=1, first=True))
    found, details = refusal(bad, step(9, 9, copy=1, reward=9), wrong)
    assert (found, details[: 9 + len(field)]) == (code, f"steps[1].{field}")
    assert len(good(step(1, 1, reward=1))) == 1
    until(lambda: bench.batcher.calls == 1)
    bench.hang_up(good)
    rows = bench.rows()
    assert rows[is_step(rows["flags"])]["reward"].tolist() == [1]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"gear": [3]}, "parts[gear].values[0] is 3.0, and must be a whole number from 0 to 2"),
        ({"gear": [0.5]}, "must be a whole number"),
        ({"gears": [0]}, "parts must have exactly gear"),
    ],
)
def test_category_outside_its_space_is_refused(bench_for, parts, message):
    wrong = pb.Step(first=True, parts={k: pb.Tensor(values=v) for k, v in parts.items()})
    assert message in refusal(bench_for(PARTS).call(), wrong)[1]


def test_agent_cannot_be_paid_before_it_joins(bench_for):
    call = bench_for({"agents": {"a": LONE, "b": LONE}}).call()
    call(step(0, 0, agent="a", first=True))
    assert refusal(call, pb.Step(agent="b", reward=1))[0] == ORDER


def test_sizes_have_limits(bench_for, monkeypatch):
    monkeypatch.setattr(batcher, "MAX_COPIES", 3)
    monkeypatch.setattr(service, "MAX_CALLS", 3)
    bench = bench_for()
    assert refusal(bench.call(), tensor(data=bytes(service.MAX_BYTES)))[0] == FULL
    starts = [step(0, 0, copy=copy, first=True) for copy in range(4)]
    assert refusal(bench.call(), *starts) == (
        FULL,
        "steps: this actor plays at most 3 copies at once.",
    )
    bench = bench_for()
    calls = [bench.call() for _ in range(3)]
    assert [len(call(starts[0])) for call in calls] == [1, 1, 1]
    assert refusal(bench.call())[0] == FULL


def test_client_that_never_reads_holds_up_only_itself(bench_for):
    bench = bench_for({**LONE, "action": {"type": "Box", "shape": 20_000}}, collect__block_length=8)
    deaf, other, answered, act = bench.call(), bench.call(), [], bench.batcher._act
    bench.batcher._act = lambda copies: answered.append(len(copies)) or act(copies)
    for _ in range(2000):  # Their answers would take 320 MB.
        deaf.send(step(0, 0, first=True))
    until(lambda: answered)
    assert all(other(step(0, 0, first=True)) for _ in range(300))
    assert sum(answered) - 300 < 200


def test_token_is_required_if_one_is_set(bench_for):
    bench = bench_for(auth=ServerAuth({"client": "a" * 20}))
    assert refusal(bench.call(), step(0, 0, first=True))[0] == grpc.StatusCode.UNAUTHENTICATED
    signed = Call(bench.stub, metadata=[("authorization", f"Bearer {'a' * 20}")])
    assert len(signed(step(0, 0, first=True))) == 1


@pytest.mark.parametrize(
    ("space", "keys", "message"),
    [
        ({"type": "Box"}, {}, "env.spaces.observation is no valid Box: shape is missing"),
        ({"type": "Box", "shap": 2}, {}, "Did you mean env.spaces.observation.shape"),
        ({"type": "Box", "shape": 2, "low": [1, 2, 3]}, {}, "is no valid Box"),
        ({"type": "Box", "shape": 2, "low": 3, "high": 1}, {}, "is no valid Box"),
        ({"type": "Box", "shape": [10**6] * 2}, {}, "more than 16,777,216 elements"),
        ({"type": "Discrete", "n": 2, "low": 0}, {}, "takes no low"),
        (LONE["observation"], {"algo__name": "ga"}, "needs an environment that actors can make"),
        (LONE["observation"], {"lockstep": True}, "lockstep needs an environment"),
    ],
)
def test_wrong_declaration_is_refused_by_its_key(space, keys, message):
    with pytest.raises(InputError, match=message):
        outside_plan({**LONE, "observation": space}, **keys)
