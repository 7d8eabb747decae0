"""What every algorithm must get right, on environments whose answers are known."""

import numpy as np
import pytest
import torch

from repertory.agent.acting import snapshot
from repertory.errors import RunError
from repertory.runs.checkpoint import Checkpoint
from repertory.transforms.reward_scaling import reward_divisor
from repertory_learner.training import Training
from tests.algorithms.settings import CONTINUOUS, DISCRETE, RAW, SETTINGS, actions_for
from tests.builders import CPU, a_batch, acting_of, fit, plan_for
from tests.learning import Above, assert_learns
from tests.toys import Match


@torch.no_grad()
def value_of(training):
    policy, trainer, features = training.policy, training.trainer, torch.ones(1, 1)
    if hasattr(trainer, "critic"):
        return trainer.critic(features).item()
    if hasattr(policy, "values"):
        return policy.values(policy.network, features).max().item()
    action = policy.network(features)[:, :1].tanh()
    return trainer.critics.values(features, action).mean().item()


@pytest.mark.parametrize("algo", SETTINGS)
@pytest.mark.parametrize(
    ("length", "ending", "value"), [(5, "truncated", 10), (1, "terminated", 1), (1, "both", 1)]
)
def test_time_limit_bootstraps_and_death_does_not(algo, length, ending, value):
    kwargs = {"length": length, "ending": ending, "discrete": algo == "dqn"}
    cold = {"algo__initial_temperature": 1e-6} if algo == "sac" else {}
    plan = plan_for("Toy", kwargs, algo__gamma=0.9, **SETTINGS[algo], **RAW, **cold)
    assert_learns(plan, 80, pytest.approx(value, rel=0.05), value_of)


@pytest.mark.parametrize(
    ("algo", "actions"),
    [(algo, "box") for algo in CONTINUOUS]
    + [(algo, actions) for algo in DISCRETE for actions in Match.CHOICES if actions != "box"],
)
def test_learns_the_best_action_of_each_kind(algo, actions):
    plan = plan_for("Match", {"actions": actions}, algo__gamma=0.5, **SETTINGS[algo])

    def best_actions(training):
        acting = acting_of(training)
        best, _ = acting.exploit({"observation": np.float32([[-1], [1]])}, acting.empty_carry(2))
        return np.array(plan.spaces.for_env(best), float)

    expected = pytest.approx(np.array(Match.CHOICES[actions][1:], float), abs=0.8)
    assert_learns(plan, 40, expected, best_actions)


@pytest.mark.parametrize("algo", SETTINGS)
def test_lstm_remembers_what_is_no_longer_shown(algo):
    """Without a memory, the return is 0.5 at best, or 0.25 with continuous actions."""
    keys = {"network__lstm": 8, "algo__gamma": 0.9, **SETTINGS[algo]}
    plan = plan_for("Recall", {"actions": actions_for(algo), "length": 2}, **keys)
    assert_learns(plan, 40, Above(0.75))


@pytest.mark.parametrize(
    ("algo", "kwargs", "lstm"),
    [
        ("ppo", {"shape": [6, 6, 3]}, None),
        ("dqn", {"shape": [3, 6, 6]}, None),
        ("td3", {"shape": [6, 6], "actions": "box"}, None),
        ("ppo", {"once": True}, 8),
    ],
)
def test_cnn_learns_from_pixels_also_into_an_lstm(algo, kwargs, lstm):
    network = {"network__cnn": [{"channels": 4}], "network__cnn_size": 16, "network__lstm": lstm}
    plan = plan_for("Lamp", kwargs, algo__gamma=0.5, **SETTINGS[algo], **network)
    assert_learns(plan, 30, Above(0.75))


@pytest.mark.parametrize("algo", DISCRETE)
@pytest.mark.parametrize("place", ["info", "observation"])
def test_learns_the_best_legal_action_and_never_takes_another(algo, place):
    """An illegal action would be a fault, and ten in a row fail the run."""
    plan = plan_for("Forbidden", {"place": place}, algo__gamma=0.5, **SETTINGS[algo])
    assert_learns(plan, 20, 2 + 1 + 2 + 1)


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_masks_work_with_an_lstm(algo):
    plan = plan_for("Recall", {"masked": True, "length": 2}, network__lstm=8, **SETTINGS[algo])
    assert plan.spaces.mask
    assert_learns(plan, 30, 1)


@pytest.mark.parametrize("algo", SETTINGS)
def test_minibatch_of_one_and_zero_variance_stay_finite(algo):
    sizes = {key: 1 for key in SETTINGS[algo] if key.endswith("batch_size")}
    tiny = {"collect__streams": 1, "collect__block_length": 1, **sizes}
    normalized = {"normalize__observations": True, "normalize__rewards": True}
    plan = plan_for(
        "Toy", {"length": 1, "discrete": algo == "dqn"}, **(SETTINGS[algo] | tiny), **normalized
    )
    training = fit(plan, 6)
    assert training.counters.updates
    assert all(np.isfinite(array).all() for array in snapshot(training.trainer).values())
    assert all(value.isfinite() for value in training.latest_metrics.values())


@pytest.mark.parametrize("algo", ["ppo", "td3"])
def test_reported_returns_are_raw_while_rewards_are_normalised(algo):
    plan = plan_for("Counting", {"length": 5}, normalize__rewards=True, **SETTINGS[algo])
    training = fit(plan, 3)
    assert set(training.counters.recent_returns) == {10.0}
    assert reward_divisor(plan.config, training.normalizer.state["return"]) > 2


def test_clipped_rewards_are_learned_from_and_raw_ones_reported():
    keys = {"normalize__reward_clip": 0.25, "algo__gamma": 0, **SETTINGS["td3"], **RAW}
    plan = plan_for("Toy", **keys)
    training, _ = assert_learns(plan, 20, pytest.approx(0.25, rel=0.05), value_of)
    assert set(training.counters.recent_returns) == {5.0}


@pytest.mark.parametrize("algo", SETTINGS)
def test_training_goes_on_from_a_checkpoint_exactly_as_without_one(algo, tmp_path):
    keys = {"steps": 1000, "algo__schedule": "linear", "normalize__observations": True}
    plan = plan_for(
        "Match", {"actions": actions_for(algo)}, normalize__rewards=True, **keys, **SETTINGS[algo]
    )
    original, batch = fit(plan, 3), a_batch(plan)
    original.checkpoint().save(tmp_path / "c")
    resumed = Training(plan, CPU, Checkpoint.load(tmp_path / "c"))
    assert resumed.counters == original.counters
    under_kl_limit = float(getattr(original.trainer, "learning_rate_scale", 1))
    for training in (original, resumed):
        torch.manual_seed(0)
        training.learn(batch, training.clock())
    assert resumed.weights == original.weights
    np.testing.assert_equal(snapshot(resumed.trainer), snapshot(original.trainer))
    left = 1 - original.counters.env_steps / 1000
    assert resumed.latest_metrics["learning_rate"] == pytest.approx(0.01 * left * under_kl_limit)


@pytest.mark.parametrize("algo", SETTINGS)
def test_diverged_weights_are_neither_published_nor_saved(algo, tmp_path):
    plan = plan_for("Match", {"actions": actions_for(algo)}, **SETTINGS[algo], **RAW)
    training, batch = Training(plan, CPU), a_batch(plan)
    before = training.weights
    batch.reward.fill_(torch.inf)
    with pytest.raises(RunError, match="diverged"):
        training.learn(batch, training.clock())
    with pytest.raises(RunError, match="diverged"):
        training.checkpoint().save(tmp_path / "c")
    assert training.weights is before
    assert list(tmp_path.iterdir()) == []
