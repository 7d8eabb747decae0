"""A residual policy starts as its controller, stays near it, and improves on it."""

from contextlib import suppress

import numpy as np
import onnxruntime
import pytest

import repertory
from repertory.agent.steering import controller_of, player_of
from repertory.errors import InputError
from repertory.evaluation.play import finish, play
from repertory.experience.rows import FINAL, FIRST, IDLE
from repertory.runs.checkpoint import save_latest
from repertory.spaces.residual import summed, unsummed
from repertory_actor.collector import Collector, Streams
from repertory_learner.evaluation.contest import Contest
from repertory_learner.evaluation.scoring_call import Scored
from repertory_learner.evaluation.selection import ModelSelection
from repertory_learner.reporting.records import Records
from repertory_learner.training import Training
from tests import control_toys as toys
from tests.builders import CPU, Rollout, acting_of, copies_for, fit, plan_for
from tests.control.test_controllers import WAVES, WAVY, stored, toy
from tests.learner.test_loop import new_folder
from tests.learning import Above, assert_learns

RESIDUAL = {"id": WAVY, "residual": 0.05}
"""It adds up to 10, and the best policy adds 5."""
COUNTING = {"id": toy("Counter"), "residual": 0.1}
QUICK = {
    "ppo": (25, {"collect": {"streams": 8, "block_length": 32}, "algo.learning_rate": 3e-3}),
    "sac": (60, {"collect.streams": 4, "algo.learning_rate": 3e-3, "network.hidden": [32]}),
}


def returns_of(training):
    plan = training.plan
    player = player_of(plan, acting_of(training).player())
    return finish(play(copies_for(plan, 20), player, range(20), 100)).returns


def score(training):
    return np.mean(returns_of(training))


def test_sum_is_bounded_by_the_share_and_by_the_space():
    low, high = np.float32([10]), np.float32([30])
    controller, policy = np.float32([15, 15, 15, 15, 29]), np.float32([20, 25, 99, 10, 30])
    assert summed(controller, policy, low, high, 0.1) == pytest.approx([15, 16, 17, 13, 30])
    assert unsummed(controller[:2], np.float32([16, 19]), low, high, 0.1) == pytest.approx([25, 40])


@pytest.mark.parametrize(
    ("env", "keys"),
    [
        *((WAVES, {"algo": name}) for name in ("ppo", "a2c", "impala", "sac", "td3", "es", "ga")),
        (toy("Pair"), {"algo": "mappo"}),
        (toy("Pair"), {"algo": "maddpg"}),
        (toy("Pair"), {"agents.policies": "central"}),
    ],
)
def test_untrained_policy_is_exactly_the_controller(env, keys):
    training = Training(plan := plan_for(env, controller=RESIDUAL, **keys), CPU)
    alone = player_of(plan, None, controller_of(plan))
    assert returns_of(training) == finish(play(copies_for(plan, 20), alone, range(20), 9)).returns


@pytest.mark.parametrize("algo", QUICK)
def test_residual_learns_what_the_controller_lacks(algo):
    """A policy that acts alone stays below -30."""
    fetches, keys = QUICK[algo]
    plan = plan_for(WAVES, algo=algo, controller=RESIDUAL, compile=False, **keys)
    assert_learns(plan, fetches, Above(-toys.MISS / 3), score)


@pytest.mark.parametrize(("env", "algo"), [(WAVES, "sac"), (WAVES, "td3"), (toy("Pair"), "maddpg")])
def test_residual_does_not_follow_untrained_critics(env, algo):
    def moved(**keys):
        small = {"collect.block_length": 8, "network.hidden": [32], "algo.updates_per_fetch": 16}
        plan = plan_for(env, algo=algo, controller=RESIDUAL, compile=False, **small, **keys)
        before = returns_of(Training(plan, CPU))
        return np.abs(np.subtract(returns_of(fit(plan, 3)), before)).mean()

    assert 0 < moved() < moved(algo__policy_warmup_updates=0) / 100


def scored(mean_return, cost=0.0, episodes=10):
    limits = {"miss": {"limit": 1, "mean": cost, "ci95": 0.0}}
    result = {"mean_return": mean_return, "ci95": 1, "intervals": {"return": 1}, "limits": limits}
    return result | {"episodes": episodes, "mean_length": 1}


@pytest.mark.parametrize(
    ("mean_return", "controllers_cost", "is_controller_best"),
    [(-6, 0.0, True), (-4, 0.0, False), (-6, 2.0, False)],
)
def test_best_is_the_controller_until_a_checkpoint_beats_it(
    tmp_path, mean_return, controllers_cost, is_controller_best
):
    """The controller gets -5, and only a longer trial shows what it costs."""
    plan = plan_for(WAVES, controller=RESIDUAL, constraints={"miss": 1})
    folder, training = new_folder(tmp_path), Training(plan, CPU)
    contest = Contest(training, ModelSelection(training, folder, Records(folder)))
    training.policy.network.orthogonal_(output_gain=1)
    training.counters.env_steps, seen = 100, np.float32([0.4])

    def best_adds_nothing(mean_return):
        procedure, answer = contest.enter(training.checkpoint()), None
        with suppress(StopIteration):
            while request := procedure.send(answer):
                is_zero = request.checkpoint.counters["env_steps"] == 0
                result = scored(mean_return, controllers_cost * is_zero, len(request.seeds))
                answer = Scored(result | {"controller": scored(-5)}, (), steps=10, seconds=1e-3)
        return repertory.load(folder.checkpoint("best")).act(seen) == toys.wavy(seen)

    assert best_adds_nothing(mean_return) == is_controller_best
    assert best_adds_nothing(mean_return - 1) == is_controller_best
    assert not best_adds_nothing(-3)


def test_game_trains_a_residual():
    keys = {"collect": {"streams": 8, "block_length": 16}, "algo.learning_rate": 3e-3}
    plan = plan_for(toy("Pair"), algo="mappo", controller=RESIDUAL, compile=False, **keys)
    assert_learns(plan, 25, Above(-3 * toys.MISS / 2), score)


@pytest.mark.parametrize("mode", [None, "SameStep"])
def test_rows_show_the_controllers_action_also_at_a_time_limit(mode):
    env, kwargs = (toy("vector_of_clocks"), {"mode": mode}) if mode else (toy("Clock"), {})
    plan = plan_for(env, kwargs, controller=COUNTING, collect={"streams": 3, "slots": 1})
    for rows in Rollout(plan).segments():
        rows = rows[(rows["flags"] & IDLE == 0) & (rows["flags"] != 0)]
        starts = np.maximum.accumulate(np.where(rows["flags"] & FIRST, np.arange(len(rows)), 0))
        assert (rows["flags"] & FINAL).any()
        seen = rows["observation/controller_action"][:, 0]
        np.testing.assert_equal(seen, np.arange(len(rows)) - starts)


def test_loaded_and_served_policies_give_the_sum_with_an_instance_for_each_stream(tmp_path):
    policy = repertory.load(stored(tmp_path / "run", toy("Clock"), controller=COUNTING).path)
    seen = {"level": 6}
    assert seen in policy.observation_space
    assert [policy.act(seen)[0] for _ in range(3)] == [0, 1, 2]
    policy.reset()
    assert policy.act(seen) == 0
    policy.act_batch([seen, seen])
    assert policy.act_batch([seen, seen], first=[True, False]).actions.tolist() == [[0], [1]]

    plan = plan_for(toy("Clock"), controller=COUNTING)
    collector = Collector(plan, on_device=False)
    collector.use(Training(plan, CPU).weights)
    both = [
        Streams([0], collector.acting.empty_carry(1), None, collector.steering(1)) for _ in "ab"
    ]
    for own, flags in [(0, FIRST), (0, 0), (1, FIRST)]:
        both[own].observe({"observation/level": np.array([6])}, np.uint8([flags]), 0)
    assert collector.act(both, explores=False).tolist() == [[1], [0]]


@pytest.mark.usefixtures("onnx_exporter")
def test_export_holds_the_residual_and_says_so(command):
    folder = stored("run", WAVES, controller=RESIDUAL)
    training = Training(plan_for(WAVES, controller=RESIDUAL), CPU)
    training.policy.network.orthogonal_(output_gain=1)
    save_latest(training.checkpoint(), folder)
    assert "only the residual" in command("export", "run", "--onnx=it.onnx").out

    model, seen = onnxruntime.InferenceSession("it.onnx"), np.float32([[0.4]])
    inputs = {"observation/observation": seen, "observation/controller_action": toys.wavy(seen)}
    (residual,) = model.run(["residual"], inputs)
    assert "only the residual" in model.get_modelmeta().custom_metadata_map["usage"]
    assert 0 < abs(residual) <= 10
    assert repertory.load("run").act(seen[0]) == pytest.approx((toys.wavy(seen) + residual)[0])


@pytest.mark.parametrize(
    ("env", "keys", "message"),
    [
        ("CartPole-v1", {}, "residual needs continuous actions"),
        (WAVES, {"controller.residual": 0}, "controller.residual"),
        (WAVES, {"algo": "sac", "symmetry.action_signs": [-1]}, "is for a policy that acts alone"),
    ],
)
def test_what_cannot_have_a_residual_is_refused(env, keys, message):
    with pytest.raises(InputError, match=message):
        plan_for(env, controller=RESIDUAL, **keys)
