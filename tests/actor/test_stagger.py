"""`collect.stagger`"""

from contextlib import closing

import numpy as np
import pytest

from repertory.envs.make.factory import EnvFactory
from repertory.envs.step.failure_reward import with_failure_reward
from repertory.envs.step.workers import WorkerCopies, WorkerPool
from repertory.experience.rows import FIRST, TERMINATED, is_step
from repertory.system.poller import Poller
from repertory.system.watchdog import Heartbeat
from tests.builders import Rollout, game, plan_for

LENGTH = 20
KEYS = {"collect__streams": 4, "collect__slots": 2, "collect__block_length": 10}
KINDS = {
    "plain": ("Counting", {"length": LENGTH}, {}),
    "terminating": ("Counting", {"length": LENGTH, "ending": "terminated"}, {}),
    "priced": ("Counting", {"length": LENGTH}, {"env__failure_reward": -7}),
    "envpool": ("envpool:Pendulum-v1", {}, {"env__max_episode_steps": LENGTH}),
}


def collected(plan, rounds=10):
    """Each stream's flags, and the lengths of the episodes that were reported."""
    rollout, flags, reported = Rollout(plan), [], []
    for _ in range(rounds):
        blocks = rollout.blocks()
        flags.append(rollout.segments(blocks)["flags"][:, :-1])
        reported += [length for block in blocks for length in block.report.episodes.lengths]
    return np.hstack(flags), reported


def first_lengths(flags):
    """The steps of each stream's first three episodes, whether or not they ended."""
    episodes = np.cumsum(flags & FIRST != 0, axis=1)
    return [
        [is_step(row[n == i]).sum() for i in (1, 2, 3)]
        for row, n in zip(flags, episodes, strict=True)
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_second_episodes_are_given_up_at_even_shares_and_count_nowhere(kind):
    name, kwargs, keys = KINDS[kind]
    flags, reported = collected(plan_for(name, kwargs, **KEYS, **keys))
    assert first_lengths(flags) == [[LENGTH, cut, LENGTH] for cut in (5, 10, 15, LENGTH)]
    assert reported == [LENGTH] * 16
    assert np.count_nonzero(flags & TERMINATED) == (16 if kind == "terminating" else 0)


def test_games_are_staggered_too():
    plan = plan_for(game("LongTwins"), algo="mappo", **KEYS)
    flags, reported = collected(plan)
    assert [own[1] for own in first_lengths(flags)] == [5, 10, 15, LENGTH]
    assert set(reported) == {LENGTH}


@pytest.mark.parametrize(
    ("length", "keys"), [(10, {}), (LENGTH, {"collect__stagger": False}), (LENGTH, {"algo": "a2c"})]
)
def test_short_episodes_and_other_runs_are_left_whole(length, keys):
    flags, _ = collected(plan_for("Counting", {"length": length}, **KEYS, **keys))
    assert first_lengths(flags) == [[length] * 3] * 4


def test_a_worker_starts_anew_once_and_that_is_no_failure():
    plan = plan_for("Counting", {"length": LENGTH}, env__failure_reward=-7)
    with (
        closing(Poller()) as poller,
        closing(WorkerPool(EnvFactory(plan.config.env), plan.spaces, poller, Heartbeat())) as pool,
    ):
        copies, rows = with_failure_reward(WorkerCopies(pool, 0, 1, waits=True), plan.spaces), []
        copies.reset([0])
        for step in range(6):
            copies.receive()
            rows.append((copies.flags[0], copies.observations["observation"][0, 0]))
            if step == 2:
                copies.abandon(0)
            copies.step(np.zeros((1, 1), np.float32))
        assert not copies.faults.lines
    assert rows == [(FIRST, 0), (0, 1), (0, 2)] * 2
