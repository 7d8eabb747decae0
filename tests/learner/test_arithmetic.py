"""Between a batch and the loss, nothing is clipped or rounded away unless the config asks."""

import dataclasses
import json
import math

import numpy as np
import pytest
import torch

import repertory
from repertory.agent.acting import snapshot
from repertory.config.draft import Draft
from repertory.errors import InputError
from repertory.experience.rows import STEP, TERMINATED
from repertory.planning.resolve import stored_plan
from repertory.planning.resuming import check_unchanged
from repertory.runs.weights_json import to_json
from repertory.transforms.hindsight import relabelling as hindsight
from repertory.transforms.hindsight.relabelling import ACHIEVED, DESIRED, GOALS, GoalRules
from repertory_learner.hardware.transfer import to_batch
from repertory_learner.training import Training
from tests.algorithms.settings import SETTINGS
from tests.builders import CPU, TOYS, Rollout, a_batch, fit, plan_for, score_of, windows_in

PPO = SETTINGS["ppo"]


def toy(name):
    return f"{TOYS.with_name('faithful_toys.py')}:{name}"


def as_stored_before(plan):
    """The same plan, from a config that has neither of the keys for its arithmetic."""
    config = plan.config.model_dump(mode="json")
    del config["revision"], config["normalize"]["observation_clip"]
    return stored_plan(json.dumps(config), plan.spaces.json)


def trained_rewards(plan):
    """The sizes of those that the trainer is given, after one round."""
    rollout, training, given = Rollout(plan), Training(plan, CPU), []
    blocks = rollout.blocks()
    training.count([block.report for block in blocks], epoch=0)
    update = training.trainer.update
    training.trainer.update = lambda batch, clock: given.append(batch) or update(batch, clock)
    training.learn(to_batch(rollout.segments(blocks), plan, CPU), training.clock())
    return given[0].reward[given[0].is_step].unique().tolist()


def features_of(training, value):
    (leaf,) = training.plan.spaces.leaves
    return training.policy.features({leaf.name: torch.tensor([[value]], dtype=torch.float64)})[
        leaf.name
    ].item()


def test_rare_large_reward_keeps_its_size_beside_the_others():
    keys = {"algo": "a2c", "collect": {"streams": 1, "block_length": 1000}}
    plan = plan_for(toy("Harvest"), **keys)
    deviation = np.std([2, 2, 50] + [0] * 994)  # Three of the rows end episodes, and are no steps.
    assert trained_rewards(plan) == pytest.approx([0, 2 / deviation, 50 / deviation])
    assert max(trained_rewards(as_stored_before(plan))) == 10
    assert max(trained_rewards(plan_for(toy("Harvest"), normalize__reward_clip=3, **keys))) == 3


def test_return_that_never_varies_is_scaled_by_its_size():
    plan = plan_for("Toy", {"length": 1}, **PPO)
    assert trained_rewards(plan) == pytest.approx([10])


@pytest.mark.parametrize(
    "kwargs",
    [
        {"offset": 1.8e9, "gap": 20},
        {"offset": 1_800_000_000_000, "gap": 20, "dtype": "int64"},
        {"gap": 1e-9, "dtype": "float32"},
        {"pay": 1e-10},
    ],
    ids=["seconds", "milliseconds", "nanometres", "tiny rewards"],
)
def test_learns_whatever_the_offset_and_the_units(kwargs):
    training = fit(plan_for(toy("Signal"), kwargs, **PPO), 6)
    assert score_of(training) == pytest.approx(4 * kwargs.get("pay", 1), rel=1e-3, abs=0)


@pytest.mark.parametrize("deviations", [[1, 1], [0.1, 2]])
def test_feature_that_was_constant_is_only_centred(deviations):
    plan = plan_for(
        toy("Signal"), {"offset": 9.8, "gap": 0}, normalize__deviations=deviations, **PPO
    )
    assert features_of(fit(plan, 1), 10.3) == pytest.approx(0.5)
    assert features_of(fit(as_stored_before(plan), 1), 10.3) == 10


def test_outlying_observations_stay_apart_unless_a_clip_is_asked_for():
    free, clipped = (
        Training(plan_for(toy("Signal"), normalize__observation_clip=clip), CPU)
        for clip in (None, 5)
    )
    values = [-10 * math.e, 7, 10 * math.e**2]
    assert [features_of(free, value) for value in values] == pytest.approx([-20, 7, 30])
    assert [features_of(clipped, value) for value in values] == [-5, 5, 5]


def test_warm_start_acts_as_its_older_source_but_learns_as_a_new_run(tmp_path):
    source = fit(as_stored_before(plan_for(toy("Signal"), **PPO)), 1)
    source.checkpoint().save(tmp_path / "old.safetensors")
    (tmp_path / "old.json").write_text(to_json(source.checkpoint()))
    for name in ("old.safetensors", "old.json"):
        warm = Training(plan_for(toy("Signal"), warm_start=str(tmp_path / name), **PPO), CPU)
        assert warm.plan.config.revision == 2
        for value in (1, 100):
            assert features_of(warm, value) == pytest.approx(features_of(source, value))


@pytest.mark.slow
@pytest.mark.usefixtures("onnx_exporter")
def test_loaded_and_exported_policies_tell_apart_what_float32_cannot(command, tmp_path):
    import onnxruntime

    training = fit(plan_for(toy("Signal"), {"offset": 1.8e9, "gap": 20}, **PPO), 6)
    training.checkpoint().save(path := tmp_path / "a.safetensors")
    seen = np.array([[1.8e9], [1.8e9 + 20]])
    assert repertory.load(path).act_batch(seen).actions.tolist() == [0, 1]
    command("export", "a.safetensors", "--onnx=a.onnx")
    (actions,) = onnxruntime.InferenceSession("a.onnx").run(None, {"observation": seen})
    assert actions.tolist() == [0, 1]


def test_items_are_scaled_by_their_own_deviation():
    plan = plan_for(toy("Prices"), env__max_items=3, **SETTINGS["sac"])
    assert plan.config.normalize.deviations == [0.1, 2]
    price = fit(plan, 2).policy.features.encoders[0].encoders[0]
    assert price.mean.item() == pytest.approx(500, abs=1)
    assert price.deviation.item() == pytest.approx(20 / 12**0.5 / 2, rel=0.1)


def test_items_whose_changes_float32_would_lose_are_refused():
    plan_for(toy("Prices"), {"dtype": "float64"})
    with pytest.raises(InputError, match=r"observation/item stays near 1\.8e\+09.* Subtract"):
        plan_for(toy("Prices"), {"middle": 1.8e9, "dtype": "float64"})


def test_kl_limit_keeps_the_rate_down_over_a_resume():
    plan = plan_for("Match", algo__kl_limit=1e-9, algo__schedule="constant", **PPO)
    resumed = Training(plan, CPU, fit(plan, 3).checkpoint())
    update = resumed.learn(a_batch(plan), resumed.clock())
    assert update.metrics["learning_rate"] == pytest.approx(0.01 * 0.7**3)


@pytest.mark.parametrize(
    ("algo", "added"), [("ppo", "learning_rate_scale"), ("sac", ("reach", "atoms.steps"))]
)
def test_checkpoint_without_the_newer_state_resumes(algo, added):
    plan = plan_for("Toy", **SETTINGS[algo])
    saved = fit(plan, 1).checkpoint()
    older = {name: x for name, x in saved.parts["trainer"].items() if not name.endswith(added)}
    assert len(older) < len(saved.parts["trainer"])
    saved = dataclasses.replace(saved, parts=saved.parts | {"trainer": older})
    check_unchanged(Draft(), saved, plan)
    state = snapshot(Training(plan, CPU, saved).trainer)
    np.testing.assert_equal({name: state[name] for name in older}, older)


def test_temperatures_floor_follows_the_users_starting_value():
    keys = {"algo": {"name": "sac", "initial_temperature": 0.01}, "replay__hindsight": True}
    assert plan_for(toy("Courier"), **keys).settings.min_temperature == 0.01


@pytest.mark.parametrize("algo", ["ppo", "sac"])
@pytest.mark.parametrize("block_length", [3, 32])
def test_curiosity_pays_for_each_observation_once_in_each_episode(algo, block_length):
    collect = {"streams": 1, "block_length": block_length}
    plan = plan_for(toy("Carousel"), algo=algo, curiosity=True, collect=collect)
    rollout, training = Rollout(plan), Training(plan, CPU)
    rounds = [windows_in(rollout.segments(), plan.layout) for _ in range(64 // block_length)]
    batch = to_batch(np.concatenate(rounds), plan, CPU)
    curiosity = training.transforms["curiosity"]
    curiosity.errors = lambda seen: curiosity.predictor(seen)[:, 0] * 0 + 1
    rewarded = curiosity.on_batch(batch, training.clock())
    # The steps in the order in which they were taken.
    is_paid = (rewarded.reward[:-1] > 0).T[batch.is_step[:-1].T]
    assert is_paid[:49].tolist() == ([True] * 4 + [False] * 3) * 7


HINDSIGHT = {"replay__hindsight": True, **SETTINGS["td3"]}


def test_hindsight_is_refused_once_a_paid_reward_differs_from_the_computed_one():
    complaint = r"paid (0\.75|-0\.25) where compute_reward, with an empty `info`, gives [01]\."
    with pytest.raises(InputError, match=complaint):
        plan_for(toy("Courier"), {"free_steps": 0}, **HINDSIGHT)
    plan = plan_for(toy("Courier"), {"free_steps": 100}, **HINDSIGHT)
    assert fit(plan, 3).counters.updates == 48
    with pytest.raises(InputError, match=complaint):
        fit(plan, 6)


def test_hindsight_is_refused_with_a_wrapper_that_changes_rewards():
    clipped = {"id": "ClipReward", "kwargs": {"max_reward": 0.5}}
    with pytest.raises(InputError, match=r"paid 0\.5 where compute_reward.* gives 1\."):
        plan_for(toy("Courier"), env__wrappers=[clipped], **HINDSIGHT)


def test_goal_that_was_rounded_over_its_edge_or_has_moved_is_no_difference():
    row = [(ACHIEVED, "f4", 1), (DESIRED, "f4", 1), ("reward", "f4"), ("flags", "u1")]
    windows = np.zeros((2, 2), row)
    windows["flags"], windows["reward"], windows[ACHIEVED] = STEP, 1, 0.5
    windows[DESIRED][1] = [[9], [0.5]]
    rules = GoalRules(lambda achieved, desired: np.abs(achieved - desired)[:, 0] < 0.5, None)
    hindsight.check_rewards(windows, rules)
    windows[ACHIEVED][0] = 0.51
    with pytest.raises(InputError, match="paid 1 where"):
        hindsight.check_rewards(windows, rules)


def test_last_step_without_its_outcome_keeps_its_reward_and_refuses_nothing():
    row = [(ACHIEVED, "f4"), (DESIRED, "f4"), (GOALS, "f4", 8), ("reward", "f4"), ("flags", "u1")]
    windows = np.zeros((100, 2), row)
    windows["flags"], windows[ACHIEVED], windows[GOALS] = [STEP, TERMINATED], 1, 1
    windows["reward"][:50, 0] = -10  # The price of a failure. The others have only stood still.
    rules = GoalRules(np.equal, None)
    hindsight.check_rewards(windows, rules)
    rewards = hindsight.relabelled(windows, rules, np.random.default_rng(0))["reward"][:, 0]
    assert (set(rewards[:50]), set(rewards[50:])) == ({-10}, {0, 1})
