import math

import pytest
import torch

from repertory.extend import QCritics, transition_minibatches
from repertory.networks.dynamics import Dynamics
from tests.algorithms.settings import RAW, SETTINGS
from tests.builders import a_batch, fit, plan_for


def critics_valuing(first, second, atoms):
    """Two that give these values everywhere. With atoms, those are at -4, 0 and 4."""
    plan = plan_for("Toy", **SETTINGS["sac"])
    critics = QCritics(plan.config, plan.policy(), 2, atoms).requires_grad_(False)
    critics.zero_outputs_()
    for bias, value in zip(critics.layers[-1].bias, (first, second), strict=True):
        if atoms:
            critics.atoms.bound.fill_(4)
            bias[0] = torch.tensor([-math.inf, math.log(1 - value / 4), math.log(value / 4)])
        else:
            bias.fill_(value)
    return critics


@pytest.mark.parametrize("atoms", [None, 3])
@pytest.mark.parametrize(("pessimism", "next_value"), [(0, 2), (0.3, 1.7), (1, 1)])
def test_backup_lies_between_the_critics_mean_and_their_lowest(pessimism, next_value, atoms):
    one = torch.ones(1)
    backup = critics_valuing(3, 1, atoms).backup(one[None], one[None], one, one / 2, pessimism)
    assert backup.target.item() == pytest.approx(1 + next_value / 2)
    if atoms:
        mean = (backup.returns.values * backup.returns.mass).sum()
        assert mean.item() == pytest.approx(1 + next_value / 2)


@pytest.mark.parametrize("algo", ["sac", "td3"])
def test_dynamics_learn_what_an_action_changes_in_units_of_the_usual_change(algo):
    """Actions stay uniform, so their root mean square is 1 / sqrt(3)."""
    keys = SETTINGS[algo] | RAW | {"network__dynamics": [16], "algo__random_first_steps": 5}
    dynamics = fit(plan_for("Nudged", **keys), 25).trainer.critics.dynamics
    actions = torch.tensor([-0.5, 0, 0.5])
    predicted = dynamics(torch.stack([torch.zeros(3), actions], dim=1))[:, 0]
    assert predicted.tolist() == pytest.approx((actions * math.sqrt(3)).tolist(), abs=0.2)


@pytest.mark.parametrize(
    ("spreads", "sizes"),
    [([2, 1, 0.1], [1, 1, 0.1]), ([0.1, 0.1, 0.01], [1, 1, 0.1]), ([0, 0, 0], [1, 1, 1])],
)
def test_change_is_smaller_for_a_feature_that_varies_less_than_the_others(spreads, sizes):
    dynamics, signs = Dynamics(3, 1, [4]), torch.tensor([[1.0], [-1.0]])
    features, change = 5 + signs * torch.tensor(spreads), signs * torch.tensor([0.3, 7, 2])
    for _ in range(2500):
        error = dynamics.error(signs * torch.tensor(sizes), features, change)
    assert error.max() < 1e-4


@pytest.mark.parametrize(("weight", "gain"), [(None, 1), (16, 1), (0.25, 0.5)])
def test_critics_get_the_prediction_at_its_weight_in_values_and_in_their_loss(weight, gain):
    plan = plan_for("Nudged", **SETTINGS["sac"], network__dynamics_weight=weight)
    policy = plan.policy()
    critics = QCritics(plan.config, policy, 2, dynamics=[8])
    part = transition_minibatches(a_batch(plan), plan.settings, policy)[0]
    features, following = part.encode()
    inputs = torch.cat([features, part.action], dim=1)
    expected = critics(torch.cat([inputs, gain * critics.dynamics(inputs)], dim=1))[..., 0]

    backup = critics.backup(following, part.action, part.reward, part.discount)
    torch.testing.assert_close(critics.values(features, part.action), expected)
    torch.testing.assert_close(critics.loss(features, part.action, backup, part)[1], expected)


def test_rewards_do_not_train_the_dynamics_but_values_follow_them():
    plan = plan_for("Nudged", **SETTINGS["sac"], **RAW)
    policy = plan.policy()
    critics = QCritics(plan.config, policy, 2, dynamics=[8])
    part = transition_minibatches(a_batch(plan), plan.settings, policy)[0]
    (features, following), weight = part.encode(), critics.dynamics.layers[0].weight

    def slope(reward):
        critics.dynamics.mean_square.fill_(1)
        backup = critics.backup(following, part.action, part.reward + reward, part.discount)
        loss, _ = critics.loss(features, part.action, backup, part)
        return torch.autograd.grad(loss.sum(), weight)[0]

    assert slope(0).any()
    assert slope(0).equal(slope(100))
    assert torch.autograd.grad(critics.values(features, part.action).sum(), weight)[0].any()
