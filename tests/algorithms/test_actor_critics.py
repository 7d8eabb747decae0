"""A2C and IMPALA."""

import math

import numpy as np
import pytest
import torch

from repertory.agent.acting import snapshot
from repertory.algorithms.impala import vtrace
from repertory.experience.rows import TERMINATED, is_step
from repertory_learner.hardware.transfer import to_batch
from repertory_learner.training import Training
from tests.algorithms.settings import RAW, SETTINGS
from tests.builders import CPU, Rollout, a_batch, plan_for


def test_vtrace_matches_its_definition():
    torch.manual_seed(0)
    reward, value, ratio = torch.randn(6, 1), torch.randn(7, 1), 2 * torch.rand(6, 1)
    discount = torch.tensor([0.9, 0.9, 0, 0.9, 0.9, 0.9])[:, None]
    ratio[3] = 0  # The final row of the episode that terminates.
    rho, c = ratio.clamp(max=1.5), ratio.clamp(max=1)

    def target(s):
        terms = (
            math.prod(discount[s:t] * c[s:t])
            * rho[t]
            * (reward[t] + discount[t] * value[t + 1] - value[t])
            for t in range(s, 6)
        )
        return value[s] + sum(terms)

    targets, advantages = vtrace(reward, discount, value, rho, c)
    for s in range(6):
        torch.testing.assert_close(targets[s], target(s))
        expected = rho[s] * (reward[s] + discount[s] * target(s + 1) - value[s])
        torch.testing.assert_close(advantages[s], expected)


@pytest.mark.parametrize("algo", ["a2c", "impala"])
@pytest.mark.parametrize("ending", ["truncated", "terminated"])
def test_without_lag_the_critic_learns_n_step_returns(algo, ending):
    keys = SETTINGS[algo] | RAW | {"algo__gamma": 0.9, "algo__gae_lambda": 1}
    plan = plan_for("Counting", {"ending": ending}, **keys)
    segments, training, errors, targets = Rollout(plan).segments(), Training(plan, CPU), [], []
    for rows in segments:
        value = training.trainer.critic(torch.tensor(rows["observation"].copy()))[:, 0].tolist()
        for t in reversed(range(len(rows))):
            if is_step(rows["flags"][t]):
                targets.append(total := rows["reward"][t] + 0.9 * total)  # noqa: F821
                errors.append(total - value[t])
            else:
                total = 0 if rows["flags"][t] & TERMINATED else value[t]
    metrics = training.learn(to_batch(segments, plan, CPU), training.clock()).metrics
    assert metrics["value_loss"] == pytest.approx(np.mean(np.square(errors)), rel=1e-3)
    explained = 1 - np.var(errors) / np.var(targets)
    assert metrics["explained_variance"] == pytest.approx(explained, abs=1e-3)


def test_impala_discounts_actions_that_the_newest_policy_would_not_take():
    plan = plan_for("Match", algo__gamma=0, **SETTINGS["impala"], **RAW)
    losses = []
    for likelier in (1, 2):
        batch, training = a_batch(plan), Training(plan, CPU)
        batch.memory["log_prob"] += math.log(likelier)
        losses.append(training.learn(batch, training.clock()).metrics["policy_loss"].item())
    assert losses[1] == pytest.approx(losses[0] / 2, rel=1e-3)


def test_value_weight_of_zero_leaves_the_critic_alone():
    plan = plan_for("Match", algo__value_weight=0, **SETTINGS["a2c"])
    training = Training(plan, CPU)
    before = snapshot(training.trainer.critic)
    training.learn(a_batch(plan), training.clock())
    np.testing.assert_equal(snapshot(training.trainer.critic), before)
    assert training.latest_metrics["gradient_norm"] > 0


@pytest.mark.parametrize("algo", ["ppo", "a2c", "impala"])
def test_entropy_is_over_legal_actions_alone(algo):
    plan = plan_for("Forbidden", **SETTINGS[algo] | {"algo__learning_rate": 1e-9})
    training = Training(plan, CPU)
    metrics = training.learn(a_batch(plan), training.clock()).metrics
    assert metrics["entropy"] == pytest.approx(math.log(2), abs=0.01)
    assert metrics.get("kl", 0) == pytest.approx(0, abs=1e-5)
