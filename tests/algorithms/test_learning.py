"""What every algorithm must get right, on environments whose answers are known."""

import numpy as np
import pytest
import torch

from repertory.acting import snapshot
from repertory.checkpoint import Checkpoint
from repertory.errors import RunError
from repertory_learner.device import to_batch
from repertory_learner.training import Training
from tests.builders import CPU, Rollout, acting_of, fit, plan_for
from tests.toys import Match

COMMON = {
    "network__hidden": [16],
    "collect__streams": 4,
    "collect__block_length": 32,
    "algo__learning_rate": 0.01,
}
SETTINGS = {
    "ppo": {"algo__name": "ppo", "algo__minibatch_size": 64, **COMMON},
    "td3": {
        "algo__name": "td3",
        "algo__batch_size": 64,
        "algo__updates_per_fetch": 16,
        "algo__tau": 0.2,
        **COMMON,
    },
}
RAW = {"normalize__observations": False, "normalize__rewards": False}


def value_of(training, observation):
    features = training.policy.features({"observation": torch.tensor([[observation]])})
    if hasattr(training.trainer, "critic"):
        return training.trainer.critic(features).item()
    action = training.policy.network(features).tanh()
    return training.trainer.critics(torch.cat([features, action], dim=1)).mean().item()


@pytest.mark.parametrize("algo", SETTINGS)
@pytest.mark.parametrize(
    ("length", "ending", "value"), [(5, "truncated", 10), (1, "terminated", 1), (1, "both", 1)]
)
def test_time_limit_bootstraps_and_death_does_not(algo, length, ending, value):
    kwargs = {"length": length, "ending": ending}
    plan = plan_for("Toy", kwargs, algo__gamma=0.9, **SETTINGS[algo], **RAW)
    assert value_of(fit(plan, 80), 1.0) == pytest.approx(value, rel=0.05)


@pytest.mark.parametrize(
    ("algo", "actions"), [("td3", "box"), *[("ppo", actions) for actions in Match.CHOICES]]
)
def test_learns_the_best_action_of_each_kind(algo, actions):
    plan = plan_for("Match", {"actions": actions}, algo__gamma=0.5, **SETTINGS[algo])
    acting = acting_of(fit(plan, 50))
    chosen = plan.spaces.for_env(acting.exploit({"observation": np.float32([[-1], [1]])}))
    np.testing.assert_allclose(chosen, Match.CHOICES[actions][1:], atol=0.8)


@pytest.mark.parametrize("algo", SETTINGS)
def test_minibatch_of_one_and_zero_variance_stay_finite(algo):
    size = "algo__minibatch_size" if algo == "ppo" else "algo__batch_size"
    tiny = {"collect__streams": 1, "collect__block_length": 1, size: 1}
    normalized = {"normalize__observations": True, "normalize__rewards": True}
    plan = plan_for("Toy", {"length": 1}, **(SETTINGS[algo] | tiny), **normalized)
    training = fit(plan, 6)
    assert all(np.isfinite(array).all() for array in snapshot(training.trainer).values())
    assert all(value.isfinite() for value in training.latest_metrics.values())


@pytest.mark.parametrize("algo", SETTINGS)
def test_reported_returns_are_raw_while_rewards_are_normalised(algo):
    plan = plan_for("Counting", {"length": 5}, normalize__rewards=True, **SETTINGS[algo])
    training = fit(plan, 3)
    assert set(training.counters.recent_returns) == {10.0}
    assert training.normalizer.scaled(torch.tensor(10.0)) < 5


def a_batch(plan, device=CPU):
    segments = Rollout(plan).segments()
    if not plan.layout.is_queue:
        segments = np.resize(segments[:, :2], (plan.layout.spec.fetch_windows, 2))
    return to_batch(segments, plan, device)


@pytest.mark.parametrize("algo", SETTINGS)
def test_training_goes_on_from_a_checkpoint_exactly_as_without_one(algo, tmp_path):
    keys = {"steps": 1000, "algo__schedule": "linear", "normalize__observations": True}
    plan = plan_for("Match", normalize__rewards=True, **keys, **SETTINGS[algo])
    original, batch = fit(plan, 3), a_batch(plan)
    original.full_checkpoint().save(tmp_path / "c")
    resumed = Training(plan, CPU, Checkpoint.load(tmp_path / "c"))
    assert resumed.counters == original.counters
    for training in (original, resumed):
        torch.manual_seed(0)
        training.learn(batch, training.clock())
    assert resumed.weights == original.weights
    np.testing.assert_equal(snapshot(resumed.trainer), snapshot(original.trainer))
    left = 1 - original.counters.env_steps / 1000
    assert resumed.latest_metrics["learning_rate"] == pytest.approx(0.01 * left)


@pytest.mark.parametrize("algo", SETTINGS)
def test_diverged_weights_are_neither_published_nor_saved(algo, tmp_path):
    plan = plan_for("Match", **SETTINGS[algo], **RAW)
    training, batch = Training(plan, CPU), a_batch(plan)
    before = training.weights
    batch.reward.fill_(torch.inf)
    with pytest.raises(RunError, match="diverged"):
        training.learn(batch, training.clock())
    with pytest.raises(RunError, match="diverged"):
        training.full_checkpoint().save(tmp_path / "c")
    assert training.weights is before
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("algo", SETTINGS)
def test_update_keeps_to_its_device_and_reads_nothing_back(algo, monkeypatch):
    """Tensors on the meta device have no values, and cannot be mixed with those on the CPU."""
    monkeypatch.setattr("repertory.networks.optimizer.adam", lambda *_, **__: None)
    plan, meta = plan_for("Match", **SETTINGS[algo]), torch.device("meta")
    policy = plan.policy().to(meta)
    trainer = plan.algorithm.trainer(plan.settings, plan.config, policy)
    update = trainer.update(a_batch(plan, meta), Training(plan, CPU).clock())
    assert update.metrics["value_loss"].device == meta
    assert {tensor.device for tensor in trainer.state_dict().values()} == {meta}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("algo", SETTINGS)
def test_checkpoint_made_on_a_gpu_loads_on_a_cpu(algo, tmp_path):
    plan, cuda = plan_for("Match", **SETTINGS[algo]), torch.device("cuda")
    training = Training(plan, cuda)
    before = training.weights
    training.learn(a_batch(plan, cuda), training.clock())
    training.full_checkpoint().save(tmp_path / "c")
    assert Training(plan, CPU, Checkpoint.load(tmp_path / "c")).weights == training.weights
    assert training.weights.tensors != before.tensors
