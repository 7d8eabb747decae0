import numpy as np
import pytest
import torch

from repertory.experience.rows import TERMINATED
from repertory.extend.interface import Clock
from repertory_learner.hardware.transfer import to_batch
from repertory_learner.training import Training
from tests.algorithms.settings import RAW, SETTINGS
from tests.builders import CPU, Rollout, a_batch, explored, fit, plan_for, windows_in
from tests.learning import assert_learns

DQN = SETTINGS["dqn"] | RAW


@pytest.mark.parametrize("double", [True, False])
@pytest.mark.parametrize("ending", ["truncated", "terminated"])
def test_errors_match_a_naive_reference_over_legal_actions(ending, double):
    keys = {"algo__n_step": 1, "algo__updates_per_fetch": 1, "algo__double": double}
    plan = plan_for("Forbidden", {"ending": ending}, algo__gamma=0.9, **DQN | keys)
    windows, training = windows_in(Rollout(plan).segments(), plan.layout), Training(plan, CPU)
    policy, target = training.policy, training.trainer.target_network
    # Action 2 tempts the online network, and action 1 the target.
    policy.network.layers[-1].bias.data += torch.tensor([0, 1, -5, 5])
    target.layers[-1].bias.data += torch.tensor([0, 2, 7, -3])

    def q(network, row):
        value, *advantages = network(torch.tensor([[*row["observation"]]]))[0].tolist()
        return value + np.array(advantages) - np.mean(advantages)

    expected = []
    for row, after in windows:
        choosing = q(policy.network if double else target, after)
        best = max(np.flatnonzero(after["action_mask"]), key=choosing.__getitem__)
        future = 0 if after["flags"] & TERMINATED else 0.9 * q(target, after)[best]
        expected.append(abs(q(policy.network, row)[row["action"]] - row["reward"] - future))
    update = training.learn(to_batch(windows, plan, CPU), training.clock())
    np.testing.assert_allclose(update.errors, expected, atol=1e-4)


def test_values_are_those_of_legal_play():
    """Taking turns at rewards of 2 and 1 is worth 10/3 and 8/3. Always 2 would be worth 4."""

    def legal_values(training):
        values = training.policy.values(training.policy.network, torch.tensor([[0.0], [1.0]]))
        return [values[0, 2].item(), values[1, 1].item()]

    plan = plan_for("Forbidden", algo__gamma=0.5, algo__n_step=1, **DQN)
    assert_learns(plan, 40, pytest.approx([10 / 3, 8 / 3], rel=0.05), legal_values)


def test_each_stream_explores_with_its_own_epsilon_once_the_common_one_has_decayed():
    keys = {"algo__epsilon": 0.5, "algo__epsilon_spread": 3, "algo__epsilon_decay_steps": 1000}
    plan = plan_for("Toy", {"discrete": True}, **DQN, **keys)
    training = Training(plan, CPU)

    def epsilons():
        training.policy.network.layers[-1].bias.data[0, 1] = 1000
        return 2 * explored(training, 40_000, 1).reshape(-1, 4).mean(axis=0)

    assert epsilons() == pytest.approx([1, 1, 1, 1], abs=0.04)
    training.learn(a_batch(plan), Clock(0, 0, env_steps=700))
    assert epsilons() == pytest.approx([0.5, 0.3, 0.3, 0.3], abs=0.04)
    training.learn(a_batch(plan), Clock(0, 0, env_steps=1000))
    assert epsilons() == pytest.approx([1 / 2, 1 / 4, 1 / 8, 1 / 16], abs=0.04)


def test_target_networks_change_only_at_their_period():
    keys = DQN | {"algo__updates_per_fetch": 4, "network__lstm": 4}
    plan = plan_for("Toy", {"discrete": True}, **keys)
    for fetches, is_copy in [(1, False), (2, True), (3, False)]:
        trainer = fit(plan, fetches).trainer
        assert trainer.target_torso.lstm.weight.equal(trainer.policy.torso.lstm.weight) == is_copy
        target, newest = trainer.target_network.layers[0], trainer.policy.network.layers[0]
        assert target.weight.equal(newest.weight) == is_copy
