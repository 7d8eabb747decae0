import dataclasses

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from repertory.agent.statistics import running_sums
from repertory.experience.rows import (
    CUT,
    FINAL,
    FIRST,
    STEP,
    TERMINATED,
    TRUNCATED,
    Window,
    is_step,
)
from repertory.extend.interface import Buffer
from repertory_learner.normalizer import Normalizer
from repertory_learner.training import Training
from tests.builders import CPU, Rollout, plan_for

SMALL = {"collect__streams": 3, "collect__slots": 1, "collect__block_length": 7}
COUNTERS = [
    ("Counting", {"length": 3, "stagger": 1}),
    *[("counting_vector", {"mode": mode}) for mode in ("NextStep", "SameStep", "Disabled")],
]


def with_window(plan, window):
    algorithm = dataclasses.replace(plan.algorithm, table=lambda *_: Buffer(window, 8, 1, 0))
    return dataclasses.replace(plan, algorithm=algorithm)


@pytest.mark.parametrize("window", [Window(1), Window(1, history=2, lookahead=3)], ids=str)
@pytest.mark.parametrize(("name", "kwargs"), COUNTERS, ids=str)
def test_every_step_is_stored_once_and_goes_from_n_to_n_plus_one(name, kwargs, window):
    """These environments reuse their observation array. Stream s has episodes of 3 + s steps."""
    plan = with_window(plan_for(name, kwargs, **SMALL), window)
    rollout, new = Rollout(plan), plan.layout.new_rows
    counted, episodes = [[], [], []], []
    for _ in range(12):
        (block,) = rollout.blocks()
        episodes += zip(block.report.episodes.lengths, block.report.episodes.returns, strict=True)
        for stream, segment in enumerate(rollout.segments([block])):
            shown, flags = segment["observation"][:, 0], segment["flags"]
            for t in np.flatnonzero(is_step(flags)):
                assert (shown[t + 1], segment["reward"][t]) == (shown[t] + 1, shown[t])
                assert bool(flags[t] & FIRST) == (shown[t] == 0)
                assert flags[t + 1] & FINAL == (TRUNCATED if shown[t + 1] == 3 + stream else 0)
                if new.start <= t < new.stop:
                    counted[stream].append(shown[t])
                    before = min(int(shown[t]), window.history)
                    assert list(shown[t - before : t]) == list(shown[t] + np.arange(-before, 0))
    for stream, steps in enumerate(counted):
        assert len(steps) > 30
        assert steps == [n % (3 + stream) for n in range(len(steps))]
    whole = [(3, 3.0), (4, 6.0), (5, 10.0)]
    assert sorted(episodes) == [
        e for s, e in enumerate(whole) for _ in range(len(counted[s]) // e[0])
    ]


@pytest.mark.parametrize(
    ("ending", "flag"), [("truncated", TRUNCATED), ("terminated", TERMINATED), ("both", TERMINATED)]
)
def test_final_observation_is_a_row_of_its_own_and_death_wins(ending, flag):
    segment = Rollout(plan_for("Toy", {"length": 2, "ending": ending}, **SMALL)).segments()[0]
    assert list(segment["flags"]) == [FIRST | STEP, STEP, flag] * 2 + [FIRST | STEP, 0]


@pytest.mark.parametrize("fault", ["raise", "nan", "inf", "shape"])
def test_fault_truncates_its_episode_and_nothing_of_it_is_stored_or_reported(fault):
    kwargs = {"fault": fault, "at": 3, "every": 2}
    rollout = Rollout(plan_for("Faulty", kwargs, collect__streams=1, collect__block_length=9))
    (block,) = rollout.blocks()
    (segment,) = rollout.segments([block])
    whole, broken = [FIRST | STEP, *[STEP] * 4, TERMINATED], [FIRST | STEP, STEP, TRUNCATED | CUT]
    assert list(segment["flags"]) == [*whole, *broken, FIRST]
    assert np.isfinite(segment["observation"]).all()
    assert np.isfinite(segment["reward"]).all()
    assert list(block.report.episodes.lengths) == [5]
    assert np.isfinite(np.frombuffer(block.report.moments["observation"].variance)).all()


def test_no_two_streams_see_the_same_even_after_a_new_lease_or_in_the_next_run():
    rollouts = [
        Rollout(plan_for("Random", seed=seed, collect__block_length=4), lease)
        for seed, lease in [(0, 1), (0, 2), (1, 1)]
    ]
    seen = np.concatenate([rollout.segments()["observation"] for rollout in rollouts]).ravel()
    assert len(set(seen)) == len(seen)


def test_new_weights_act_from_the_next_step_and_rows_know_their_version():
    plan = plan_for("Match", {"actions": "discrete"}, **SMALL)
    rollout, training = Rollout(plan), Training(plan, CPU)
    by_version = {}
    for version, favourite in [(7, 0), (3, 2)]:  # A learner can go back to a checkpoint.
        training.policy.network.layers[-1].bias.data[0] = 100 * torch.eye(3)[favourite]
        training.counters.version = version
        training._publish()
        by_version[version] = training.weights
    blocks = rollout.blocks([by_version[version] for version in [7] * 3 + [3] * 4])
    segment = rollout.segments(blocks)[0, :-1]
    assert list(segment["version"]) == [7] * 3 + [3] * 4
    assert list(segment["action"]) == [0] * 3 + [2] * 4


def test_ppo_stores_actions_before_clipping_and_td3_those_executed():
    ppo = Rollout(plan_for("Match", algo__initial_deviation=3)).segments()[:, :-1]["action"]
    td3 = Rollout(plan_for("Match", algo="td3")).segments()[:, :-1]["action"]
    assert ppo.min() < 2 < 10 < ppo.max()
    assert 2 <= td3.min() < 3 < 9 < td3.max() <= 10


def test_normaliser_sees_each_step_once():
    plan = plan_for("Counting", {"length": 4, "stagger": 1}, algo__gamma=0.5, **SMALL)
    rollout, normalizer, shown = Rollout(plan), Normalizer(), []
    for _ in range(5):
        (block,) = rollout.blocks()
        rows = rollout.segments([block])
        steps = rows["observation"][is_step(rows["flags"])][:, 0]
        block.report.steps = len(steps)
        normalizer.merge([block.report])
        shown += steps.tolist()
    discounted = [sum(0.5 ** (n - k) * k for k in range(int(n) + 1)) for n in shown]
    for name, values in [("observation", shown), ("return", discounted)]:
        expected = [len(values), np.mean(values), np.var(values)]
        np.testing.assert_allclose(normalizer.state[name][:, 0], expected)


@given(st.lists(st.tuples(st.floats(-9, 9), st.sampled_from([0, 0.9, 1])), min_size=1, max_size=40))
def test_running_sums_match_a_plain_loop(pairs):
    total, expected = 2.0, []
    for value, decay in pairs:
        total = decay * total + value
        expected.append(total)
    values, decays = np.array(pairs, float).T.copy()
    np.testing.assert_allclose(running_sums(values, decays, 2.0), expected, atol=1e-9)
