import dataclasses

import pytest
import torch

from repertory.networks.atoms import Atoms
from repertory.networks.optimizer import Adam
from repertory_learner.training import Training
from tests.algorithms.settings import RAW, SETTINGS
from tests.builders import CPU, a_batch, plan_for
from tests.learning import assert_learns, q_value


@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
def test_best_logits_have_the_mean_of_the_backup_at_any_scale(scale):
    torch.manual_seed(0)
    atoms, reward, following = Atoms(21), scale * torch.randn(50), torch.randn(50, 21)
    discount = 0.9 * (torch.arange(50) % 2)
    atoms.cross_entropy(following, atoms.backed_up(following, reward, discount))

    logits = torch.zeros(50, 21, requires_grad=True)
    returns = atoms.backed_up(following, reward, discount)
    expected = reward + discount * atoms.mean(following)
    atoms.cross_entropy(logits, returns).sum().backward()
    # The gradient is the probabilities less the wanted ones.
    best_mean = atoms.mean(logits) - (logits.grad * atoms.values).sum(1)
    torch.testing.assert_close(best_mean, expected, atol=1e-3 * scale, rtol=0)


def test_atoms_stay_finite_without_a_discount():
    atoms, logits = Atoms(5), torch.zeros(1, 5)
    for reward in (0.0, -2.0, 1.0):
        returns = atoms.backed_up(logits, torch.tensor([reward]), torch.ones(1))
        assert atoms.cross_entropy(logits, returns).isfinite().all()


class Table:
    """A critic with a row of logits for each of four states, where every step is the last."""

    def __init__(self):
        self.atoms, self.logits = Atoms(51), torch.zeros(4, 51, requires_grad=True)
        self.optimizer = Adam([self.logits], max_norm=None)

    def learn(self, rewards, steps):
        for _ in range(steps):
            returns = self.atoms.backed_up(
                torch.zeros(4, 51), torch.tensor(rewards), torch.zeros(4)
            )
            self.optimizer.minimize(self.atoms.cross_entropy(self.logits, returns).sum(), 0.3)
        return self.atoms.mean(self.logits).tolist()


def test_first_large_reward_leaves_the_other_values_and_is_learned_whole():
    table, usual = Table(), [-0.1, -0.1, -0.02]
    table.learn([*usual, 0.0], 150)
    assert table.learn([*usual, 100.0], 1)[:3] == pytest.approx(usual, abs=0.003)
    assert table.learn([*usual, 100.0], 250) == pytest.approx([*usual, 100], rel=0.1)


def test_outlier_in_the_first_batch_costs_the_other_values_no_precision():
    table, usual = Table(), [1.0, 0.9, 0.1, 0.0]
    table.learn([*usual[:3], 1e6], 1)
    assert table.learn(usual, 150) == pytest.approx(usual, abs=0.04)


def test_rows_that_are_no_steps_move_no_atom():
    keys = {"algo__gamma": 0.5, "network__critic_atoms": 11, "network__gru": 4}
    plan = plan_for("Toy", {"length": 3}, **SETTINGS["td3"] | RAW | keys)
    training, batch = Training(plan, CPU), a_batch(plan)
    assert not batch.is_step[2:-1].all()
    batch = dataclasses.replace(batch, reward=torch.where(batch.is_step, 1.0, 1e4))
    training.learn(batch, training.clock())
    # A reward of 1 at every step returns 2, where the last atom but one lies.
    assert training.trainer.critics.atoms.values[-2:].tolist() == pytest.approx([2, 2 / 0.64])


@pytest.mark.parametrize("algo", ["td3", "ddpg"])
def test_deterministic_algorithms_learn_a_value_with_atoms(algo):
    keys = SETTINGS[algo] | RAW | {"algo__gamma": 0.5, "network__critic_atoms": 11}
    training, _ = assert_learns(plan_for("Toy", **keys), 30, pytest.approx(2, rel=0.05), q_value)
    assert training.trainer.critics.outputs == 11
