"""The algorithm files that the release at commit 88ac76c printed, and that users have kept."""

from pathlib import Path

import numpy as np
import pytest
import torch

from repertory.agent.acting import snapshot
from repertory_learner.training import Training
from tests.algorithms.settings import SETTINGS, actions_for
from tests.builders import CPU, fit, fit_offline, plan_for

PRINTED = Path(__file__).with_name("88ac76c")
GAME = "mpe/simple_speaker_listener-v4"
SHORT = {"collect__streams": 2, "collect__block_length": 16, "network__hidden": [8]}


def plan_of(name, env, kwargs=None, **keys):
    return plan_for(env, kwargs, **keys | {"algo__name": f"{PRINTED / name}.py:ALGORITHM"})


def assert_policy_has_moved(training):
    now, start = snapshot(training.policy), snapshot(Training(training.plan, CPU).policy)
    weights = [name for name in now if name.endswith("weight")]
    assert weights
    for name in weights:
        assert np.isfinite(now[name]).all()
        assert (now[name] != start[name]).any()


@pytest.mark.parametrize("name", SETTINGS)
def test_algorithm_for_one_agent_trains(name):
    plan = plan_of(name, "Match", {"actions": actions_for(name)}, **SETTINGS[name])
    assert_policy_has_moved(fit(plan, 2))


@pytest.mark.parametrize(("name", "keys"), [("mappo", {}), ("maddpg", {"algo__batch_size": 8})])
def test_algorithm_for_a_team_trains(name, keys):
    assert_policy_has_moved(fit(plan_of(name, GAME, **SHORT, **keys), 2))


@pytest.mark.parametrize("name", ["ga", "es"])
def test_evolutionary_algorithm_breeds(name):
    training = Training(plan_of(name, "Match", algo__population=12), CPU)
    training.learn(torch.arange(12.0), training.clock())
    assert_policy_has_moved(training)


@pytest.mark.parametrize("name", ["bc", "iql"])
def test_offline_algorithm_trains(name, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "log.npz"
    np.savez(
        path,
        observations=rng.uniform(-1, 1, (60, 3)),
        actions=rng.uniform(-1, 1, (60, 1)),
        rewards=rng.normal(size=60),
        terminated=np.arange(60) % 20 == 19,
    )
    keys = {"demonstrations": str(path), "network__hidden": [8], "algo__updates_per_fetch": 2}
    assert_policy_has_moved(fit_offline(plan_of(name, "Pendulum-v1", **keys), 1))
