"""What simulators send becomes the rows that an actor of its own would have made."""

import numpy as np
import pytest
import torch

from repertory.client import Simulator
from repertory.experience.rows import CUT, FIRST, STEP, TERMINATED, TRUNCATED, is_step
from repertory.spaces.game import ACTS, EARNED, FLAGS, GONE, WAITS
from repertory.v1 import acting_pb2 as pb
from repertory_learner.hardware.transfer import to_batch
from tests.actor.outside.batchers import LONE, step
from tests.builders import CPU, windows_in
from tests.waiting import until


def play(call, steps, copy=0, **ending):
    """Observation n follows reward n."""
    actions = [*call(step(0, copy, copy=copy, first=True))]
    for n in range(1, steps + 1):
        actions += call(step(n, copy, copy=copy, reward=n, **(ending if n == steps else {})))
    return [action.values[0] for action in actions]


def test_rows_hold_what_was_seen_done_and_earned(bench_for):
    bench = bench_for()
    call = bench.call()
    first, second = play(call, 2, terminated=True), play(call, 3, truncated=True)
    bench.hang_up(call)
    rows = bench.rows()[:7]
    assert rows["observation"][:, 0].tolist() == [0, 1, 2, 0, 1, 2, 3]
    ends = [FIRST | STEP, STEP, TERMINATED, FIRST | STEP, STEP, STEP, TRUNCATED]
    assert rows["flags"].tolist() == ends
    steps = rows[is_step(rows["flags"])]
    assert steps["reward"].tolist() == [1, 2, 1, 2, 3]
    assert steps["action"].tolist() == first + second
    assert bench.returns() == [3, 6]


@pytest.mark.parametrize("keys", [{}, {"algo__name": "dqn", "algo__n_step": 3}], ids=["ppo", "dqn"])
@pytest.mark.parametrize("steps", [0, 1, 4, 6])
def test_client_that_vanishes_has_its_episode_truncated_and_no_step_lost(bench_for, keys, steps):
    bench = bench_for(**keys)
    play(call := bench.call(), steps)
    bench.hang_up(call)
    assert bool(bench.blocks) == bool(steps)
    if steps:
        rows = bench.segments()[:, bench.plan.layout.window.history :]
        last = rows[rows["observation"][..., 0] == steps]["flags"]
        assert TRUNCATED | CUT in last or steps == 4  # There, a segment's last row bootstraps.
        assert not (last & (STEP | TERMINATED)).any()
        rows = bench.rows()
        assert rows[is_step(rows["flags"])]["reward"].tolist() == list(range(1, steps + 1))
        assert bench.returns() == []


def test_block_takes_segments_from_whoever_is_ready_and_joins_their_moments(bench_for):
    bench = bench_for(collect__streams=3, normalize__observations=True)
    idle, busy = bench.call(), bench.call()
    play(idle, 1)
    play(busy, 12, copy=7)
    (block,) = bench.blocks
    assert bench.rows()["observation"].tolist() == [[n, 7] for n in range(12)]
    moments = block.report.moments["observation"]
    assert np.frombuffer(moments.mean).tolist() == pytest.approx([5.5, 7])
    assert np.frombuffer(moments.variance).tolist() == pytest.approx([np.var(range(12)), 0])


def test_without_credit_clients_wait_and_are_then_answered_by_one_batch(bench_for):
    bench = bench_for(credit=0)
    calls, batches, act = [bench.call() for _ in range(3)], [], bench.batcher._act
    bench.batcher._act = lambda copies: batches.append(len(copies)) or act(copies)
    for call in calls:
        call.send(step(0, 0, first=True), step(0, 0, copy=1, first=True))
    until(lambda: len(bench.batcher._waiting) == 3)
    assert (batches, bench.batcher.waits_for) == ([], "the learner to catch up")
    bench.grant(1)
    assert [[a.copy for a in next(call.responses).actions] for call in calls] == [[0, 1]] * 3
    assert batches == [6]


def test_realtime_acts_without_credit_and_keeps_only_the_newest_round(bench_for):
    bench = bench_for(credit=0, env__realtime=True)
    play(call := bench.call(), 13)
    bench.grant(5)
    assert not call.responses.done()
    assert bench.rows()["observation"][:, 0].tolist() == [8, 9, 10, 11]


def test_recurrent_state_follows_each_copy_so_the_learner_recomputes_what_was_done(bench_for):
    bench = bench_for(network__lstm=8, collect__streams=4)
    for parameter in bench.training.policy.parameters():
        torch.nn.init.normal_(parameter)
    bench.training._publish()
    bench.batcher.weights = bench.training.weights
    call, rng = bench.call(), np.random.default_rng(0)
    call(*(step(*rng.normal(size=2), copy=copy, first=True) for copy in (0, 1)))
    for n in range(1, 9):
        steps = [step(*rng.normal(size=2), copy=c, terminated=(n, c) == (2, 1)) for c in (1, 0)]
        call(*steps, *[step(1, 1, copy=1, first=True)] * (n == 2))
    acting, segments = bench.plan.acting(bench.training.policy), bench.segments()
    assert np.abs(segments["state"][2:]).max() > 0.1
    for segment in segments:
        carry = segment["state"][:4].reshape(1, -1).copy()
        for row in segment[:4]:
            carry *= not row["flags"] & FIRST
            shown = {"observation": np.tile(row["observation"], (300, 1))}
            outputs, after = acting.explore(shown, carry.repeat(300, 0), torch.zeros(300).long())
            if row["flags"] & STEP:
                recomputed = outputs["log_prob"][outputs["action"] == row["action"]][0]
                assert recomputed == pytest.approx(row["log_prob"], abs=1e-4)
            carry = after[:1]


def test_python_client_sends_dicts_pixels_and_masks(bench_for):
    parts = {
        "eye/left": {"type": "Box", "shape": [2, 2], "dtype": "uint8"},
        "gear": {"type": "Discrete", "n": 3, "start": -1},
    }
    action = {"type": "MultiDiscrete", "n": [2, 3], "start": 5}
    spaces = {"observation": {"type": "Dict", "spaces": parts}, "action": action}
    bench = bench_for({**spaces, "action_mask": True})
    seen, mask = {"eye/left": np.uint8([[1, 2], [3, 255]]), "gear": -1}, [0, 1, 0, 0, 1]
    with Simulator(bench.address) as simulator:
        assert simulator.start(seen, action_mask=mask).tolist() == [6, 7]
        for _ in range(4):
            assert simulator.step(seen, 1, action_mask=mask).tolist() == [6, 7]
        assert simulator.step(seen, 1, terminated=True) is None
    row = bench.rows()[0]
    assert row["observation/eye%2Fleft"].tolist() == [[1, 2], [3, 255]]
    assert (row["observation/gear"], row["action_mask"].tolist()) == (-1, mask)


def test_game_takes_late_joiners_waits_and_deaths(bench_for):
    bench = bench_for({"agents": {"a": LONE, "b": LONE}}, collect__block_length=8)
    call = bench.call()
    assert [action.agent for action in call(step(0, 0, agent="a", first=True))] == ["a"]
    both = call(step(1, 0, agent="b"), step(1, 0, agent="a", reward=1))
    assert [action.agent for action in both] == ["b", "a"]
    assert len(call(step(2, 0, agent="b", reward=2), pb.Step(agent="a", reward=4))) == 1
    call(step(3, 0, agent="a", reward=8, terminated=True), step(3, 0, agent="b"))
    assert not call(step(4, 0, agent="b", reward=16, truncated=True))
    bench.hang_up(call)
    rows = bench.rows()[:5]
    assert rows[FLAGS].T.tolist() == [
        [ACTS | FIRST, ACTS, WAITS, WAITS | GONE, TERMINATED | GONE],
        [0, ACTS | FIRST, ACTS, ACTS, TRUNCATED],
    ]
    assert rows[EARNED].T.tolist() == [[0, 1, 4, 12, 12], [0, 0, 2, 0, 16]]
    assert bench.blocks[0].report.episodes.agent_returns == [13, 18]
    (batch,) = to_batch(windows_in(bench.segments(), bench.plan.layout), bench.plan, CPU).policies
    assert sorted(batch.reward[batch.is_step].tolist()) == [0, 1, 2, 12, 16]


def test_agent_that_has_ended_may_still_be_paid(bench_for):
    bench = bench_for({"agents": {"a": LONE, "b": LONE}}, algo__gamma=0.5)
    call = bench.call()
    call(step(0, 0, agent="a", first=True), step(0, 0, agent="b", first=True))
    call(step(1, 0, agent="a", reward=1, terminated=True), step(1, 0, agent="b"))
    call(pb.Step(agent="a", reward=8), step(2, 0, agent="b", reward=8, terminated=True))
    bench.hang_up(call)
    (batch,) = to_batch(windows_in(bench.segments(), bench.plan.layout), bench.plan, CPU).policies
    assert sorted(batch.reward[batch.is_step].tolist()) == [0, 1 + 4, 8]
