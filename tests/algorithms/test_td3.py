import copy

import numpy as np
import pytest
import torch

from repertory.experience.rows import TERMINATED, is_step
from repertory_learner.hardware.transfer import to_batch
from repertory_learner.training import Training
from tests.builders import CPU, Rollout, a_batch, explored, fit, plan_for


def setting(name="Match", kwargs=None):
    keys = {"algo__gamma": 0.9, "algo__tau": 0.1, "algo__target_noise": 0}
    plan = plan_for(name, kwargs, algo__name="td3", algo__updates_per_fetch=1, **keys)
    segment = Rollout(plan).segments()[0]
    windows = np.stack([segment[t : t + 2] for t in np.flatnonzero(is_step(segment["flags"]))])
    return windows, to_batch(windows, plan, CPU), Training(plan, CPU)


@pytest.mark.parametrize(("name", "center", "radius"), [("Match", 6, 4), ("Counting", 0, 1)])
def test_critics_loss_matches_a_naive_reference(name, center, radius):
    """Match's episodes terminate, and Counting's are truncated."""
    windows, batch, training = setting(name)
    trainer, errors = training.trainer, []
    for parameter in [*trainer.target_critics.parameters(), *trainer.target_network.parameters()]:
        parameter.add_(0.1 * torch.randn_like(parameter))

    def both(critics, observation, action):
        return critics(torch.tensor([[*observation, *action]])).flatten().tolist()

    for row, after in windows:
        next_action = trainer.target_network(torch.tensor([[*after["observation"]]])).tanh()[0]
        next_q = min(both(trainer.target_critics, after["observation"], next_action))
        target = row["reward"] + (0 if after["flags"] & TERMINATED else 0.9 * next_q)
        unit = (row["action"] - center) / radius
        errors += [(q - target) ** 2 for q in both(trainer.critics, row["observation"], unit)]
    training.learn(batch, training.clock())
    assert training.latest_metrics["value_loss"] == pytest.approx(np.mean(errors), rel=1e-4)


def test_policy_and_targets_move_on_every_second_step_only():
    _, batch, training = setting()
    trainer, start = training.trainer, copy.deepcopy(training.trainer.state_dict())
    pairs = [
        ("policy.network.layers.0.weight", "target_network.layers.0.weight"),
        ("critics.layers.0.weight", "target_critics.layers.0.weight"),
    ]
    training.learn(batch, training.clock())
    moved = {name for name, now in trainer.state_dict().items() if not now.equal(start[name])}
    assert moved & {name for pair in pairs for name in pair} == {"critics.layers.0.weight"}
    training.learn(batch, training.clock())
    now = trainer.state_dict()
    for leader, follower in pairs:
        assert not now[leader].equal(start[leader])
        torch.testing.assert_close(now[follower], 0.9 * start[follower] + 0.1 * now[leader])


@pytest.mark.parametrize("algo", ["td3", "ddpg"])
@pytest.mark.parametrize(("action", "low", "high"), [(0, -0.5, 0.5), (0.9, 0.4, 1)])
def test_smoothing_clips_the_noise_and_then_the_action(algo, action, low, high):
    plan = plan_for("Match", algo__name=algo, algo__target_noise=0.4, algo__updates_per_fetch=1)
    training, smoothed = Training(plan, CPU), []
    last, critics = training.trainer.target_network.layers[-1], training.trainer.target_critics
    last.weight.zero_()
    last.bias.fill_(np.arctanh(action))
    backup = critics.backup
    critics.backup = lambda *arguments: smoothed.append(arguments[1]) or backup(*arguments)
    training.learn(a_batch(plan), training.clock())
    assert [smoothed[0].min().item(), smoothed[0].max().item()] == pytest.approx([low, high])


def test_actions_are_uniform_until_the_first_update_and_noisy_after_it():
    _, batch, training = setting()
    assert explored(training, 5000, 1).std() == pytest.approx(8 / 12**0.5, rel=0.05)
    training.learn(batch, training.clock())
    assert explored(training, 5000, 1).std() == pytest.approx(0.4, rel=0.05)


@pytest.mark.parametrize(("noise", "correlation"), [("gaussian", 0), ("ornstein-uhlenbeck", 0.85)])
@pytest.mark.parametrize("algo", ["td3", "ddpg"])
def test_noise_is_correlated_over_time_only_if_ornstein_uhlenbeck(algo, noise, correlation):
    training = Training(plan_for("Toy", algo__name=algo, algo__noise=noise), CPU)
    training.policy.warming_up.fill_(False)
    actions = explored(training, 5000, 30)[..., 0]
    assert np.corrcoef(actions[-2], actions[-1])[0, 1] == pytest.approx(correlation, abs=0.05)
    assert actions[0].std() == pytest.approx(0.1, rel=0.05)
    assert actions[-1].std() == pytest.approx(0.1 / (1 - correlation**2) ** 0.5, rel=0.05)


@pytest.mark.parametrize("noise", ["gaussian", "ornstein-uhlenbeck"])
def test_first_steps_of_every_episode_are_random(noise):
    keys = {"algo__random_first_steps": 2, "algo__exploration_noise": 0, "algo__noise": noise}
    plan = plan_for("Toy", algo__name="ddpg", collect__block_length=18, **keys)
    rollout, training = Rollout(plan), Training(plan, CPU)
    training.policy.warming_up.fill_(False)
    training._publish()
    rollout.weights = training.weights
    episodes = rollout.segments()["action"][:, :18].reshape(-1, 6)
    assert (episodes[:, :5].std(axis=0) > 0.2).tolist() == [True, True, False, False, False]


def test_ddpg_has_one_critic_and_moves_its_policy_on_every_step():
    plan = plan_for("Match", algo__name="ddpg", algo__updates_per_fetch=3)
    training = fit(plan, 1)
    assert len(training.trainer.critics.layers[0].weight) == 1
    assert training.trainer.policy_optimizer.steps == training.trainer.critic_optimizer.steps == 3
