import dataclasses
import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from torch.nn.utils import parameters_to_vector

from repertory.agent.acting import snapshot
from repertory.config.draft import Draft
from repertory.experience.rows import STEP, TERMINATED, is_step
from repertory.planning.resolve import resolve
from repertory.spaces.agent import Spaces
from repertory_learner.hardware.transfer import to_batch
from repertory_learner.training import Training
from tests.builders import CPU, Rollout, a_batch, explored, fit, plan_for

GAMMA, LAMBDA = 0.9, 0.8
SMALL = {"collect__streams": 4, "collect__block_length": 32}


def setting(ending="truncated", truncates=True):
    plan = plan_for(
        "Counting",
        {"length": 3, "stagger": 2, "ending": ending},
        algo__gamma=GAMMA,
        algo__gae_lambda=LAMBDA,
        collect__streams=4,
        collect__block_length=12,
        algo__truncate_traces=truncates,
    )
    return plan, Rollout(plan).segments().copy(), Training(plan, CPU)


def naive_estimates(segment, value, ratio):
    """Advantages and V-trace targets as sums over the rest of the episode, for one stream."""
    step = is_step(segment["flags"])
    for t in np.flatnonzero(step):
        advantage, weight, k = 0.0, 1.0, t
        while step[k]:
            bootstrap = 0 if segment["flags"][k + 1] & TERMINATED else value[k + 1]
            advantage += weight * (segment["reward"][k] + GAMMA * bootstrap - value[k])
            k += 1
            weight *= GAMMA * LAMBDA * min(ratio[k], 1)
        yield t, advantage, value[t] + min(ratio[t], 1) * advantage


@pytest.mark.parametrize("ending", ["truncated", "terminated"])
@pytest.mark.parametrize("lag", [0.0, 0.7])
def test_advantages_and_targets_match_a_naive_reference(ending, lag):
    plan, segments, training = setting(ending)
    ratios = np.exp(lag * np.random.default_rng(0).normal(size=segments.shape))
    segments["log_prob"] -= np.log(ratios)
    *_, advantage, target, weight = training.trainer.estimates(to_batch(segments, plan, CPU))
    advantage, target, weight = (column.T for column in (advantage, target, weight))

    places, raw = [], []
    for stream, segment in enumerate(segments):
        value = training.trainer.critic(torch.tensor(segment["observation"].copy()))[:, 0].tolist()
        for t, expected, expected_target in naive_estimates(segment, value, ratios[stream]):
            assert target[stream, t] == pytest.approx(expected_target, abs=1e-4)
            places.append((stream, t))
            raw.append(expected)
    index = tuple(np.array(places).T)
    standard = (raw - np.mean(raw)) / np.std(raw)
    np.testing.assert_allclose(advantage[index], standard * np.minimum(ratios[index], 2), atol=1e-4)
    assert weight.nonzero().tolist() == [list(place) for place in places]


def test_untruncated_traces_give_the_targets_of_no_lag():
    plan, segments, training = setting(truncates=False)
    *_, fresh, _ = training.trainer.estimates(to_batch(segments, plan, CPU))
    segments["log_prob"] += 1
    *_, lagging, _ = training.trainer.estimates(to_batch(segments, plan, CPU))
    torch.testing.assert_close(lagging, fresh)


def test_rows_that_are_no_steps_count_in_no_loss():
    states = []
    for junk in (0.0, 500.0):
        plan, segments, training = setting()
        for name in ("action", "reward", "log_prob"):
            segments[name][~is_step(segments["flags"])] = junk
        training.learn(to_batch(segments, plan, CPU), training.clock())
        states.append(snapshot(training.trainer))
    np.testing.assert_equal(*states)


@pytest.mark.parametrize(
    ("ratio", "advantage", "objective"),
    [(1.5, 2, 2.4), (1.5, -2, -3), (0.5, 2, 1), (0.5, -2, -1.6)],
)
@pytest.mark.parametrize("algo", ["ppo", "mappo"])
def test_objective_stops_rewarding_a_ratio_beyond_the_clip_range(algo, ratio, advantage, objective):
    keys = {
        "algo__name": algo,
        "algo__passes": 1,
        "collect__streams": 2,
        "collect__block_length": 4,
    }
    plan = plan_for("Match" if algo == "ppo" else "mpe/simple_spread-v4", **keys)
    training = Training(plan, CPU)
    trainer = next(part for part in training.trainer.modules() if hasattr(part, "estimates"))
    real = trainer.estimates

    def estimates(batch):
        action, log_prob, _, target, weight = real(batch)
        return (
            action,
            log_prob - math.log(ratio),
            torch.full_like(target, advantage),
            target,
            weight,
        )

    trainer.estimates = estimates
    metrics = training.learn(a_batch(plan), training.clock()).metrics
    assert metrics["policy_loss"] == pytest.approx(-objective, rel=1e-4)


def test_one_gradient_step_for_each_minibatch_of_each_pass():
    plan, segments, training = setting()
    training.learn(to_batch(segments, plan, CPU), training.clock())
    expected = plan.settings.passes * math.ceil(48 / plan.settings.minibatch_size)
    assert training.counters.updates == training.trainer.optimizer.steps == expected


def test_kl_limit_slows_learning_only_while_batches_move_the_policy_further():
    keys = {"algo__schedule": "constant", "algo__learning_rate": 1e-3, **SMALL}
    plans = (plan_for("Match", algo__kl_limit=limit, **keys) for limit in (1e-9, 1e3, None))
    rates = [fit(plan, 4).latest_metrics["learning_rate"] for plan in plans]
    assert rates == pytest.approx([1e-3 * 0.7**3, 1e-3, 1e-3])


@pytest.mark.parametrize(("slows_critic", "critics_share"), [(True, 0.1), (False, 1)])
def test_kl_limit_can_spare_the_critic(slows_critic, critics_share):
    """Adam's first step moves each parameter by the learning rate."""
    keys = {"algo__kl_limit_slows_critic": slows_critic, "algo__learning_rate": 0.01, **SMALL}
    plan = plan_for("Match", algo__passes=1, **keys)
    trainer = (training := Training(plan, CPU)).trainer
    trainer.learning_rate_scale.fill_(0.1)
    parts = trainer.policy, trainer.critic
    before = [parameters_to_vector(part.parameters()) for part in parts]
    trainer.update(a_batch(plan), training.clock())
    after = [parameters_to_vector(part.parameters()) for part in parts]
    moves = [(new - old).abs().max().item() for old, new in zip(before, after, strict=True)]
    assert moves == pytest.approx([0.001, 0.01 * critics_share], rel=0.01)


@pytest.mark.parametrize(
    ("defaults", "expected"), [("current", (0.02, 0.3)), ("classic", (None, 0.6))]
)
def test_many_continuous_actions_start_with_less_noise_and_a_kl_limit(defaults, expected):
    spaces = Spaces.of(Box(-1, 1, (2,)), Box(-1, 1, (3, 4)))
    settings = resolve(Draft({"env": "Any", "defaults": defaults}), spaces).settings
    assert (settings.kl_limit, settings.initial_deviation) == expected


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_correlated_noise_keeps_its_deviation_from_the_first_step(correlation):
    torch.manual_seed(0)
    training = Training(plan_for("Toy", algo__noise_correlation=correlation), CPU)
    actions = explored(training, 5000, 10)[..., 0]
    assert np.corrcoef(actions[-2], actions[-1])[0, 1] == pytest.approx(correlation, abs=0.05)
    assert actions.std(axis=1) == pytest.approx([0.6] * 10, rel=0.05)


@pytest.mark.parametrize(
    ("final", "progress", "before", "after"),
    [(0.15, 0.5, 0.301, 0.3), (0.15, 0.0, 0.6, 0.6), (0.15, 0.0, 0.2, 0.2), (None, 0.0, 0.6, 0.1)],
)
def test_floor_stops_the_noise_from_shrinking_and_never_raises_it(final, progress, before, after):
    plan = plan_for("Toy", algo__final_deviation=final, compile=False)
    training = Training(plan, CPU)
    log_deviation = training.policy.distribution.log_deviation.detach()
    log_deviation.fill_(math.log(before))
    training.trainer.fit = lambda batch: log_deviation.fill_(math.log(0.1))
    training.trainer.update(None, dataclasses.replace(training.clock(), progress=progress))
    assert log_deviation.exp().item() == pytest.approx(after)


def deviation_after(updates, **keys):
    """On a task in which no action matters."""
    keys |= {"algo__initial_deviation": 0.3, "algo__entropy_weight": 1, **SMALL}
    return fit(plan_for("Toy", **keys), updates).policy.distribution.log_deviation.exp().item()


def test_cap_on_the_noise_scales_with_its_first_size():
    plans = plan_for("Toy"), plan_for("Toy", algo__initial_deviation=0.06)
    assert [plan.settings.max_deviation for plan in plans] == [1, 0.1]


def test_entropy_bonus_does_not_raise_the_noise_above_its_cap():
    assert deviation_after(10, algo__max_deviation=0.3) == pytest.approx(0.3, rel=0.01)
    assert deviation_after(10, algo__max_deviation=None) > 0.32


@pytest.mark.parametrize(("anneals", "weight"), [(True, 250), (False, 1000)])
def test_entropy_bonus_fades_over_the_budget(anneals, weight):
    """So large a bonus is nearly all of the gradient."""
    plan = plan_for("Toy", algo__entropy_weight=1000, algo__anneal_entropy=anneals, **SMALL)
    training = Training(plan, CPU)
    training.trainer.update(a_batch(plan), dataclasses.replace(training.clock(), progress=0.75))
    assert training.trainer.optimizer.gradient_norm.item() == pytest.approx(weight, rel=0.02)


def test_only_means_beyond_a_bound_are_brought_back():
    plan = plan_for("Unbounded", algo__bound_weight=100, algo__kl_limit=None, compile=False)
    training = Training(plan, CPU)
    training.policy.network.layers[-1].bias.detach().copy_(torch.tensor([3.0, -3.0, 3.0]))
    batch = a_batch(plan)
    for _ in range(3):
        training.trainer.update(batch, training.clock())
    low, high, free = training.policy.network(training.policy.encode(batch.inputs)).mean(0).tolist()
    assert [low, high] == pytest.approx([0, 0], abs=1.5)
    assert free > 2


@pytest.mark.parametrize(("env", "keys"), [("Unbounded", {}), ("Toy", {"defaults": "classic"})])
def test_unbounded_actions_and_classic_defaults_get_neither_bonus_nor_cap(env, keys):
    settings = plan_for(env, **keys).settings
    assert (settings.entropy_weight, settings.max_deviation) == (0, None)


@pytest.mark.parametrize(("refreshes", "least", "most"), [(False, 0.5, 1.5), (True, 4, 9)])
def test_refreshed_advantages_carry_a_return_one_rollout_further_with_each_pass(
    refreshes, least, most
):
    """Every step pays 1 and none ends an episode, so each rollout of one step adds 1 to a value."""
    keys = {"collect__block_length": 1, "normalize__rewards": False, "network__hidden": []}
    keys |= {"algo__refresh_advantages": refreshes, "algo__gamma": 1, "algo__passes": 8}
    keys |= {"algo__minibatch_size": 2, "algo__learning_rate": 0.05, "algo__schedule": "constant"}
    plan = plan_for("Match", {"actions": "discrete"}, **keys)
    windows = np.zeros((32, 2), plan.layout.dtype)
    windows["flags"][:, 0], windows["reward"], windows["log_prob"] = STEP, 1, -9
    training, batch = Training(plan, CPU), to_batch(windows, plan, CPU)
    training.learn(batch, training.clock())
    value = training.trainer.value(training.policy.encode(batch.inputs), batch.inputs)
    assert least < value.mean() < most
