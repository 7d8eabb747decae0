import pytest
import torch

from repertory.networks.atoms import Atoms
from tests.algorithms.settings import RAW, SETTINGS
from tests.builders import fit, plan_for


@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
def test_best_logits_have_the_mean_of_the_backup_at_any_scale(scale):
    torch.manual_seed(0)
    atoms, reward, following = Atoms(21), scale * torch.randn(50), torch.randn(50, 21)
    discount = 0.9 * (torch.arange(50) % 2)
    atoms.cross_entropy(following, atoms.backed_up(following, reward, discount))
    assert atoms.bound.item() == pytest.approx(10 * reward.abs().max().item())

    logits = torch.zeros(50, 21, requires_grad=True)
    atoms.cross_entropy(logits, atoms.backed_up(following, reward, discount)).sum().backward()
    best = (1 / 21 - logits.grad).clamp(min=0).log()
    expected = reward + discount * atoms.mean(following)
    torch.testing.assert_close(atoms.mean(best), expected, atol=1e-4 * scale, rtol=0)


def test_atoms_never_narrow_and_stay_finite_without_a_discount():
    atoms, logits = Atoms(5), torch.zeros(1, 5)
    for reward in (0.0, -2.0, 1.0):
        returns = atoms.backed_up(logits, torch.tensor([reward]), torch.ones(1))
        assert atoms.cross_entropy(logits, returns).isfinite().all()
    assert atoms.bound.item() == pytest.approx(2000)


@pytest.mark.parametrize("algo", ["td3", "ddpg"])
def test_deterministic_algorithms_learn_a_value_with_atoms(algo):
    keys = SETTINGS[algo] | RAW | {"algo__gamma": 0.5, "network__critic_atoms": 11}
    training = fit(plan_for("Toy", **keys), 30)
    assert training.trainer.critics.outputs == 11
    assert training.latest_metrics["q_value"] == pytest.approx(2, rel=0.05)
