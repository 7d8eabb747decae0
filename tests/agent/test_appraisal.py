"""`act_batch`: its actions are those of `act`, and its values and log-probabilities are true."""

import numpy as np
import pytest

import repertory
from repertory_learner.training import Training
from tests.builders import CPU, plan_for
from tests.learning import assert_learns

SIGNS = np.float32([[-1], [1], [1]])


def loaded(training, tmp_path):
    training.checkpoint().save(tmp_path / "a.safetensors")
    return repertory.load(tmp_path / "a.safetensors")


@pytest.mark.parametrize(
    ("algo", "actions", "has_values", "has_log_probs"),
    [
        ("ppo", "multi_discrete", True, True),
        ("dqn", "discrete", True, False),
        ("td3", "box", True, False),
        ("sac", "box", True, True),
        ("es", "box", False, False),
    ],
)
def test_batch_agrees_with_single_calls(tmp_path, algo, actions, has_values, has_log_probs):
    policy = loaded(Training(plan_for("Match", {"actions": actions}, algo=algo), CPU), tmp_path)
    found = policy.act_batch(SIGNS)
    np.testing.assert_allclose(found.actions, [policy.act(sign) for sign in SIGNS], rtol=1e-5)
    np.testing.assert_equal(policy.act_batch(list(SIGNS)).actions, found.actions)
    assert [np.shape(x) == (3,) for x in (found.values, found.log_probs)] == [
        has_values,
        has_log_probs,
    ]


@pytest.mark.parametrize("algo", [{"name": "ppo", "initial_deviation": 0.1}, "sac"])
def test_log_probs_are_a_density_in_the_actions_own_units(tmp_path, algo):
    training = Training(plan_for("Match", algo=algo), CPU)
    getattr(training.policy, "warming_up", np.ones(1)).__imul__(False)
    found = loaded(training, tmp_path).act_batch(np.ones((4000, 1), np.float32), explore=True)
    order = np.argsort(actions := found.actions[:, 0])
    assert np.trapezoid(np.exp(found.log_probs[order]), actions[order]) == pytest.approx(
        1, abs=0.05
    )


def test_values_are_in_the_rewards_own_units(tmp_path):
    keys = {
        "algo": {"gamma": 0.5, "learning_rate": 0.01},
        "collect": {"streams": 4, "block_length": 32},
        "network": {"hidden": [16]},
    }
    plan = plan_for("Toy", **keys)
    assert plan.config.normalize.rewards

    def values(training):
        return loaded(training, tmp_path).act_batch([[1.0]]).values

    assert_learns(plan, 30, pytest.approx([2], rel=0.1), values)


def test_each_row_has_a_memory_of_its_own(tmp_path):
    policy = loaded(Training(plan_for("Match", network__gru=8), CPU), tmp_path)
    fresh = policy.act_batch(SIGNS).values
    later = policy.act_batch(SIGNS, first=[False, True, False]).values
    assert (later == fresh).tolist() == [False, True, False]
    with pytest.raises(repertory.InputError, match="as many of"):
        policy.act_batch(SIGNS, first=[True])
