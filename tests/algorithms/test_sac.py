import dataclasses

import numpy as np
import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from repertory.algorithms.sac import squashed_sample
from repertory_learner.training import Training
from tests.algorithms.settings import RAW, SETTINGS
from tests.builders import CPU, a_batch, explored, fit, plan_for
from tests.learning import assert_learns, q_value


def test_squashed_density_matches_torchs_and_stays_finite_at_the_bounds():
    torch.manual_seed(0)
    mean, log_std = 0.5 * torch.randn(2, 100, 3, dtype=torch.float64)
    action, log_prob = squashed_sample(mean, log_std)
    reference = TransformedDistribution(Normal(mean, log_std.exp()), TanhTransform())
    torch.testing.assert_close(log_prob, reference.log_prob(action).sum(1), atol=1e-5, rtol=0)
    assert squashed_sample(torch.tensor([[99.0, -99.0]]), torch.zeros(1, 2))[1].isfinite().all()


@pytest.mark.parametrize(("given", "entropy"), [(None, -1), (0.3, 0.3)])
def test_temperature_moves_until_the_entropy_is_at_its_target(given, entropy):
    plan = plan_for("Match", algo__gamma=0, algo__target_entropy=given, **SETTINGS["sac"], **RAW)

    def entropy_of(training):
        _, log_prob = training.policy.sample(torch.tensor([[-1.0], [1.0]]).repeat(2000, 1))
        return -log_prob.mean().item()

    assert_learns(plan, 60, pytest.approx(entropy, abs=0.25), entropy_of)


def test_value_includes_the_entropy_of_later_steps():
    """Any action pays 1, and the policy and its temperature of 2 are held still."""
    keys = {"algo__gamma": 0.5, "algo__initial_temperature": 2, "algo__critic_learning_rate": 0.01}
    keys |= {"algo__entropy_backup": True}
    plan = plan_for("Toy", **SETTINGS["sac"] | RAW | keys | {"algo__learning_rate": 1e-9})
    entropy = -fit(plan, 0).policy.sample(torch.ones(9000, 1))[1].mean().item()
    assert entropy > 0.4
    assert_learns(plan, 30, pytest.approx(2 + 2 * entropy, rel=0.05), q_value)


def test_value_is_still_right_with_imagined_steps():
    keys = {"algo__gamma": 0.5, "algo__updates_per_step": 8}
    plan = plan_for("Toy", **SETTINGS["sac"] | RAW | keys)
    assert_learns(plan, 30, pytest.approx(2, rel=0.05), q_value)


@pytest.mark.parametrize(
    ("ratio", "is_spare", "share"),
    [(1, False, 0), (2, False, 0), (8, False, 0.375), (2, True, 0.5)],
)
def test_half_of_the_rows_are_imagined_in_updates_beyond_two_for_each_step(ratio, is_spare, share):
    plan = plan_for("Match", algo__updates_per_step=ratio, **SETTINGS["sac"])
    training = Training(plan, CPU)
    training.learn(a_batch(plan), dataclasses.replace(training.clock(), is_spare=is_spare))
    assert training.trainer.imagined_share() == share
    assert training.trainer.imagination.optimizer.steps == (16 if share else 0)


def test_temperature_stays_at_its_floor():
    keys = SETTINGS["sac"] | RAW | {"algo__target_entropy": -9, "algo__initial_temperature": 0.2}
    plans = (plan_for("Match", algo__min_temperature=floor, **keys) for floor in (0.19, None))
    held, free = (fit(plan, 8).latest_metrics["temperature"] for plan in plans)
    assert held == pytest.approx(0.19)
    assert free < 0.17


def test_value_can_leave_out_the_entropy():
    keys = {"algo__gamma": 0.5, "algo__initial_temperature": 2, "algo__critic_learning_rate": 0.01}
    plan = plan_for("Toy", **SETTINGS["sac"] | RAW | keys | {"algo__learning_rate": 1e-9})
    assert_learns(plan, 30, pytest.approx(2, rel=0.05), q_value)


@pytest.mark.parametrize(
    ("keys", "atoms", "hidden"),
    [
        ({}, 51, [128, 128]),
        ({"network__hidden": [8]}, 51, [8]),
        ({"defaults": "classic"}, None, [128, 128]),
        ({"network__gru": 8}, None, [128, 128]),
    ],
)
def test_critics_follow_the_defaults_and_the_users_layers(keys, atoms, hidden):
    network = plan_for("Match", algo__name="sac", **keys).config.network
    assert (network.critic_atoms, network.for_critics.hidden) == (atoms, hidden)


@pytest.mark.parametrize("is_warming_up", [True, False])
@pytest.mark.parametrize("correlation", [0, 0.9])
def test_noise_lasts_and_keeps_its_distribution_from_the_first_step(correlation, is_warming_up):
    """The policy's outputs are 0, so its actions are the tanh of its noise."""
    training = Training(plan_for("Toy", algo="sac", algo__noise_correlation=correlation), CPU)
    training.policy.network.zero_outputs_()
    training.policy.warming_up.fill_(is_warming_up)
    actions = explored(training, 5000, 6)[..., 0]
    assert np.corrcoef(actions[-2], actions[-1])[0, 1] == pytest.approx(correlation, abs=0.05)
    quartile = 0.5 if is_warming_up else np.tanh(0.6745)
    for step in (0, -1):
        found = np.quantile(actions[step], [0.25, 0.75])
        assert found == pytest.approx([-quartile, quartile], abs=0.05)
