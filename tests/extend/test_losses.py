import pytest
import torch
import torch.nn.functional as F

import repertory.extend as rx
from tests.algorithms.settings import RAW, SETTINGS
from tests.builders import fit, plan_for
from tests.learning import assert_learns


def test_huber_is_twice_torchs():
    error = torch.linspace(-5, 5, 21)
    expected = 2 * F.huber_loss(error, torch.zeros(21), reduction="none", delta=1.5)
    torch.testing.assert_close(rx.huber(error, 1.5), expected)


def test_quantile_loss_is_least_at_the_quantiles():
    samples = torch.linspace(0, 100, 1001)[None]
    slopes = torch.func.grad(lambda at: rx.quantile_loss(at, samples, 0.01).sum())
    exact = torch.tensor([[12.5, 37.5, 62.5, 87.5]])
    assert (slopes(exact - 1) < 0).all()
    assert (slopes(exact + 1) > 0).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "expected"),
    [({}, [10]), ({"algo__huber": 1}, [0.1]), ({"algo__quantiles": 10}, [0] * 9 + [100])],
)
def test_dqn_learns_the_mean_of_a_rare_prize_or_ignores_it_or_learns_its_odds(keys, expected):
    keys = SETTINGS["dqn"] | RAW | keys | {"algo__gamma": 0, "algo__learning_rate": 0.03}
    policy = fit(plan_for("Lottery", **keys), 40).policy
    output = policy.network(torch.ones(1, 1))
    found = policy.returns(output, policy.best(policy.means(output), None))[0]
    assert found.tolist() == pytest.approx(expected, abs=4, rel=0.5)


@pytest.mark.slow
def test_quantiles_choose_each_element_of_an_action():
    keys = {"algo__quantiles": 4, "algo__gamma": 0.5, **SETTINGS["dqn"]}
    assert_learns(plan_for("Match", {"actions": "multi_discrete"}, **keys), 30, 5)
