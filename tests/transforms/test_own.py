"""A user's own transform, with one agent and in games."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch

import repertory
from repertory.errors import RepertoryError
from repertory_learner.hardware.transfer import to_batch
from repertory_learner.modes.assembly import BatchAssembly
from repertory_learner.training import Training
from tests.builders import CPU, Rollout, fit, game, plan_for, sparse_toy, windows_in
from tests.sparse_toys import Lock

OWN = Path(__file__).with_name("own.py")
EXAMPLE = Path(__file__).parents[2] / "examples" / "shaping.py"
SMALL = {"collect": {"streams": 4, "block_length": 16}, "network__hidden": [8]}


def before_and_after(plan):
    """A round's batch without transforms, the one that an update is given, and the training."""
    windows, training = windows_in(Rollout(plan).segments(), plan.layout), Training(plan, CPU)
    batch = BatchAssembly(training).batch(windows)
    after = training.transforms.on_batch(batch, training.clock())
    return to_batch(windows, plan, CPU), after, training


def test_example_adds_the_gain_in_energy_to_each_reward():
    assert len(EXAMPLE.read_text().splitlines()) < 30
    plan = plan_for("MountainCar-v0", algo="dqn", transforms=[f"{EXAMPLE}:Energy"], **SMALL)
    before, after, _ = before_and_after(plan)

    def potential(position, velocity):
        return 10_000 * (0.0025 * (math.sin(3 * position) - 1) / 3 + velocity**2 / 2)

    now, following = before.inputs.observations["observation"][:2].tolist()
    bonuses = [0.99 * potential(*b) - potential(*a) for a, b in zip(now, following, strict=True)]
    assert (after.reward[0] - before.reward[0]).tolist() == pytest.approx(bonuses, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("Match", {"algo": "dqn"}),
        (game("Shifts"), {"agents__policies": "independent"}),
        (game("Dials"), {"agents__policies": "central"}),
        (game("Nim"), {"algo": "dqn"}),
        (game("Signal"), {"algo": "maddpg"}),
    ],
)
def test_fields_travel_from_the_actor_to_each_policys_batch(name, keys):
    transforms = [{"id": f"{OWN}:Doubled", "kwargs": {"share": 0.25}}]
    kwargs = {"actions": "discrete"} if name == "Match" else {}
    plan = plan_for(name, kwargs, transforms=transforms, normalize__rewards=False, **SMALL | keys)
    before, after, _ = before_and_after(plan)
    assert any(own.reward.any() for own in before.policies)
    for raw, changed in zip(before.policies, after.policies, strict=True):
        steps = raw.is_step[:-1]
        assert torch.equal(changed.reward[:-1][steps], 2 * raw.reward[:-1][steps])
        assert not changed.fields


def test_reported_returns_are_the_environments_own():
    plans = (plan_for("Match", transforms=own, **SMALL) for own in ([], [f"{OWN}:Doubled"]))
    plain, doubled = (fit(plan, 1).counters.recent_returns for plan in plans)
    assert np.any(plain)
    assert doubled == plain


def test_logged_steps_get_the_fields_too(tmp_path):
    episode = {"observations": range(3), "actions": [2, 0], "rewards": [0, 0], "terminated": True}
    path = tmp_path / "log.npz"
    repertory.save_demonstrations(path, [episode], Lock.observation_space, Lock.action_space)
    keys = {"algo": "iql", "demonstrations": str(path), "transforms": [f"{OWN}:Bonus"]}
    assert Training(plan_for(sparse_toy("Lock"), **keys), CPU).log.rows["seen"].tolist() == [1] * 3


def test_bonus_is_not_blown_up_by_the_scale_of_a_rare_reward():
    plan = plan_for(sparse_toy("Lock"), transforms=[f"{OWN}:Bonus"], **SMALL)
    windows, training = Rollout(plan).segments(), Training(plan, CPU)
    training.normalizer.adopt({"return": np.array([[100_000], [1e-5], [1e-5]])})  # One reward.
    batch = training.transforms.on_batch(BatchAssembly(training).batch(windows), training.clock())
    assert batch.reward[:-1][batch.is_step[:-1]].unique().tolist() == [pytest.approx(1)]


def test_state_is_resumed_and_logged_for_each_policy():
    keys = {"transforms": [f"{OWN}:Doubled"], "agents__policies": "independent"}
    training = fit(plan_for(game("Signal"), **keys, **SMALL), 3)
    resumed = Training(training.plan, CPU, training.checkpoint())
    assert resumed.transforms["transform0-Doubled"].batches == 3
    logged = {name for name in training.latest_metrics if name.endswith("batches")}
    assert logged == {"speaker/batches", "listener/batches"}


def test_resume_can_drop_a_transform():
    saved = fit(plan_for("Match", transforms=[f"{OWN}:Doubled"], **SMALL), 1).checkpoint()
    resumed = Training(plan_for("Match", **SMALL), CPU, saved)
    np.testing.assert_equal(resumed.checkpoint().parts["policy"], saved.parts["policy"])


def test_policy_loads_without_the_transforms_file(tmp_path, monkeypatch):
    (own := tmp_path / "mine.py").write_text(OWN.read_text())
    plan = plan_for("Match", transforms=[f"{own}:Doubled"], **SMALL)
    Training(plan, CPU).checkpoint().save(tmp_path / "policy.safetensors")
    own.unlink()
    monkeypatch.setenv("REPERTORY_CACHE", str(tmp_path / "another machine"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    monkeypatch.setattr("repertory.config.trust._in_this_process", set())
    policy = repertory.load(tmp_path / "policy.safetensors")
    assert policy.action_space.contains(policy.act(policy.observation_space.sample()))


@pytest.mark.parametrize(
    ("name", "keys", "complaint"),
    [
        ("Flatterer", {}, "on_segments changed reward, which is not its own field"),
        ("Broken", {}, r"(?s)own\.py.*no_such_thing"),
        ("Forgetful", {}, "on_batch must return a Batch"),
        ("Shortener", {}, "on_windows must return as many rows"),
        ("Cutter", {}, "tensors keep their shapes"),
        ("InPlace", {}, "(?s)InPlace.on_windows failed.*read-only"),
        ("Chatty", {}, "metric rewards that is no scalar"),
        ("Late", {}, "does not fit what __init__ and on_start build"),
        ("Misspelt", {}, "Did you mean on_batch?"),
        ("Undeclared", {}, "gives size with 1 numbers"),
        ("Usurper", {}, "has a statistic return"),
        ("Untyped", {}, "must list its `fields`"),
        ("Unlisted", {}, "must list what it `requires`"),
        ("Orphan", {}, r"must call super\(\)"),
        ("Demanding", {}, "transforms needs a replay buffer, which ppo lacks"),
        ("Clashing", {}, "has a field reward"),
        ("Doubled", {"algo": "es"}, "transforms needs an algorithm that learns from steps"),
        ("not_a_class", {}, "must be a subclass of repertory.extend.Transform"),
    ],
)
def test_transform_that_cannot_work_is_refused_before_training(name, keys, complaint):
    with pytest.raises(RepertoryError, match=complaint):
        plan_for("Match", transforms=[f"{OWN}:{name}"], **keys)
