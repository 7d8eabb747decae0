"""A run keeps its limits and earns nearly all that they allow. Without them it breaks them."""

import threading

import numpy as np
import pytest

import repertory
from repertory.cli.limits import limits_verdict
from repertory.cli.outcome import outcome
from repertory.config.limits import LIMITS, limits_in
from repertory.config.schema import EvaluationConfig
from repertory.errors import InputError
from repertory.evaluation.play import Scores, finish, play
from repertory.evaluation.scores import result_of
from repertory.experience.rows import is_step
from repertory.runs.results import run_in
from repertory.transforms.constraints.multiplier import Multiplier
from repertory_learner.evaluation.limit_trials import LimitTrials
from repertory_learner.evaluation.selection import ModelSelection
from repertory_learner.loop import Learner
from repertory_learner.reporting.records import Records
from repertory_learner.training import Training
from tests.builders import CPU, Rollout, acting_of, copies_for, draft_for, fit, game, plan_for
from tests.learner.test_loop import SMALL as TINY
from tests.learner.test_loop import an_actor, new_folder
from tests.limit_toys import Furnaces, limit_toy

SMALL = {"network": {"hidden": [32]}, "compile": False}
PPO = {"algo": {"name": "ppo", "passes": 4, "learning_rate": 0.003, "gamma": 0.5}, "fetches": 120}
SAC = {
    "algo": {"name": "sac", "learning_rate": 0.003, "gamma": 0.5, "batch_size": 64},
    "algo__warmup_steps": 0,
    "algo__updates_per_fetch": 12,
    "fetches": 120,
}


def best_of(name, kwargs, **keys):
    """The evaluation that the run would choose."""
    return max(evaluations_of(name, kwargs, **keys), key=EvaluationConfig().rank)


def evaluations_of(name, kwargs, fetches, **keys):
    collect = {"streams": 8, "block_length": 22}
    plan = plan_for(limit_toy(name), kwargs, collect=collect, steps=160 * fetches, **SMALL, **keys)
    copies, results = copies_for(plan, 1), []

    def evaluate(training):
        if training.counters.version % 3 == 0:
            scores = finish(play(copies, acting_of(training).player(), [0], 99))
            results.append(result_of(plan, scores))
            training.new_evaluations.append(results[-1])

    fit(plan, fetches, after_update=evaluate)
    return results


@pytest.mark.slow
@pytest.mark.parametrize("keys", [PPO, SAC], ids=["ppo", "sac"])
def test_two_limits_are_kept_at_nearly_the_best_return_and_broken_without_the_key(keys):
    limits = {"heat0": 1.0, "heat1": 4.0}
    kept = best_of("Furnaces", {"burners": 2}, constraints=limits, **keys)
    assert all(0.6 * limit < kept["info_sum"][key] <= limit for key, limit in limits.items())
    assert kept["mean_return"] > 0.85 * Furnaces.best_return(*limits.values())
    free = best_of("Furnaces", {"burners": 2}, **keys | {"fetches": 40})
    assert free["info_sum"]["heat0"] > 5
    assert LIMITS not in free


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kwargs", "limit"),
    [
        ("Furnaces", {"unit": 1e4, "offset": 3e5}, 3.02e6),
        ("SharedChimney", {}, 2),
    ],
    ids=["other units and a constant part", "a game"],
)
def test_limit_needs_no_setting_for(name, kwargs, limit):
    best = best_of(name, kwargs, constraints={"heat0": limit}, **PPO)
    assert best[LIMITS]["heat0"]["kept"]
    assert best["mean_return"] > 0.85 * Furnaces.best_return(2)


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
@pytest.mark.parametrize(
    ("name", "kwargs"),
    [("Counted", {})]
    + [("counted_vector", {"mode": m}) for m in ("SameStep", "NextStep", "Disabled")],
)
def test_each_step_is_stored_with_its_own_cost(name, kwargs, algo):
    collect = {"streams": 4, "slots": 1, "block_length": 8}
    plan = plan_for(limit_toy(name), kwargs, algo=algo, collect=collect, constraints={"cost": 1})
    rollout = Rollout(plan)
    rows = np.hstack([rollout.segments()[:, plan.layout.new_rows] for _ in range(5)])
    steps = rows[is_step(rows["flags"])]
    after = steps["observation"][:, 0] + 1
    assert len(steps) > 60
    assert steps["info/cost"].tolist() == np.where(after % 2, 0, after).tolist()


def test_agent_that_waits_for_its_turn_is_charged_for_the_whole_wait():
    collect = {"streams": 2, "slots": 1, "block_length": 5}
    plan = plan_for(limit_toy("TolledNim"), collect=collect, constraints={"toll": 1})
    rollout = Rollout(plan)
    lane = np.hstack([plan.lanes(rollout.segments())[0][0, :-1] for _ in range(4)])
    # Two moves add 2 to the players' mean. At the game's end, both report.
    assert lane["info/toll"][is_step(lane["flags"])][:8].tolist() == [2, 2, 2, 3] * 2


@pytest.mark.slow
def test_policy_learns_to_avoid_a_cost_that_is_nan():
    keys = PPO | {"fetches": 21, "constraints": {"heat0": 100}}
    *_, last = evaluations_of("Furnaces", {"readable_power": 0.3}, **keys)
    assert last[LIMITS]["heat0"]["kept"]


def steered(evaluated, limit):
    """A multiplier that starts at 1, after noisy training and evaluations that always cost this."""
    multiplier, rng = Multiplier(integral=2.5, exploring_cost=1.0), np.random.default_rng(0)
    values = []
    for period in range(40):
        multiplier.steer(rng.uniform(0.5, 1.5), limit, periods=1, progress=0.8)
        values.append(multiplier.value)
        if period % 2:
            multiplier.correct(evaluated, 0.0, 10, limit)
    return np.mean(values[-10:])


@pytest.mark.parametrize("limit", [0, 1e-4])
def test_tiny_limit_steers_the_multiplier_though_exploring_costs_far_more(limit):
    assert steered(1e-3, limit) > 4
    assert steered(0.0, limit) < 0.25


def test_key_with_a_dot_can_be_set_by_a_flag():
    draft = draft_for(limit_toy("Furnaces"), constraints={"tank.heat": 1})
    draft.assign(["constraints.tank.heat=2", "constraints.pump.wear=3"])
    assert draft.config.constraints == {"tank.heat": 2, "pump.wear": 3}


def test_demonstrations_are_refused_where_they_would_seem_to_cost_nothing(tmp_path):
    episode = {"observations": [[1], [3]], "actions": [[0.5]], "rewards": [1], "terminated": True}
    spaces = Furnaces().observation_space, Furnaces().action_space
    repertory.save_demonstrations(path := tmp_path / "log.npz", [episode], *spaces)
    keys = {"constraints": {"heat0": 1}, "demonstrations": str(path)}
    assert plan_for(limit_toy("Furnaces"), algo="ppo", **keys).log
    with pytest.raises(InputError, match="constraints needs each step's `info`"):
        plan_for(limit_toy("Furnaces"), algo="sac", **keys)


def test_multipliers_go_on_after_a_resume():
    collect = {"streams": 4, "block_length": 22}
    plan = plan_for(limit_toy("Furnaces"), collect=collect, steps=2000, constraints={"heat0": 0.1})
    training = fit(plan, 4)
    saved = training.checkpoint()
    assert training.latest_metrics["multiplier/heat0"] > 0
    np.testing.assert_equal(Training(plan, CPU, saved).checkpoint().parts, saved.parts)


def test_multiplier_of_the_older_form_resumes_at_its_price():
    plan = plan_for(limit_toy("Furnaces"), constraints={"heat0": 1})
    saved = Training(plan, CPU).checkpoint()
    # The output log(41) stood for a multiplier of 4. Training has cost 7 so far.
    older = [0.0] * 8 + [4, np.log(41), 7, 0, 0, 0, 0, 0, 0]
    saved.parts["constraints"]["_extra_state"] = np.array(older)
    state = Training(plan, CPU, saved).transforms["constraints"].get_extra_state()
    multiplier = Multiplier(*state[8:].tolist())
    multiplier.steer(cost=1, limit=1, periods=1, progress=0)
    assert (multiplier.value, multiplier.total_cost) == pytest.approx((4, 7))


@pytest.mark.parametrize(
    ("name", "keys", "cause"),
    [
        (limit_toy("Furnaces"), {"constraints": {"heat": 1}}, "needs heat in `info`.*heat0"),
        (limit_toy("Furnaces"), {"constraints": {"heat0": "low"}}, "constraints.heat0"),
        (limit_toy("Furnaces"), {"constraints": {"heat0": 1}, "algo": "es"}, "learns from steps"),
        (game("Duel"), {"constraints": {"heat": 1}}, "does not report it"),
    ],
)
def test_limit_that_cannot_work_is_refused(name, keys, cause):
    with pytest.raises(InputError, match=cause):
        plan_for(name, **keys)


def judged(tmp_path, results, **keys):
    """The selection after these (return, heat, interval) in turn, under a limit of 1."""
    plan = plan_for(limit_toy("Furnaces"), constraints={"heat0": 1}, **keys)
    training, folder = Training(plan, CPU), new_folder(tmp_path)
    selection = ModelSelection(training, folder, Records(folder))
    for each in results:
        selection.judge(training.checkpoint(), result_with(*each))
    return selection


def result_with(mean_return, heat, ci95=0.0):
    result = {"mean_return": mean_return, "episodes": 10, "info_sum": {"heat0": heat}}
    result["mean_length"] = 10
    result["intervals"] = {"return": 0.1, "info_sum/heat0": ci95}
    return result | limits_in(result, {"heat0": 1})


@pytest.mark.parametrize(
    ("results", "best"),
    [
        ([(9, 1.1), (5, 0.9), (6, 1.0), (4, 0.1), (8, 2)], 6),
        ([(9, 3), (5, 1.2), (7, 1.5)], 5),
        ([(5, 0.8, 0.1), (6, 0.95, 0.1)], 5),
    ],
    ids=["highest within", "nearest miss", "beyond doubt"],
)
def test_best_goes_by_the_limits_first(tmp_path, results, best):
    assert judged(tmp_path, results).best_result["mean_return"] == best


def test_target_counts_only_within_the_limits_and_nearing_them_is_a_gain(tmp_path):
    nearing = [(9, 3), (8, 2), (7, 1.5)]
    keys = {"target_return": 5, "evaluation__patience": 2}
    assert judged(tmp_path / "a", nearing, **keys).stop_reason is None
    assert judged(tmp_path / "b", [*nearing, (6, 1)], **keys).stop_reason == "target_return"


@pytest.mark.parametrize(
    ("heat", "ci95", "played", "may_be_best", "episodes"),
    [
        (0.95, 0.1, 10, False, 100),
        (0.5, 0.1, 10, True, None),
        (1.5, 0.1, 10, True, None),
        (0, 0, 10, True, 100),
        (0, 0, 10, False, None),
        (0.98, 0.03, 100, True, 400),
        (0.98, 0.03, 100, False, None),
        (1.01, 0.03, 100, True, None),
        (0.95, 0.03, 100, True, None),
        (0.99, 0.02, 400, True, None),
    ],
)
def test_only_a_close_call_plays_more_episodes(heat, ci95, played, may_be_best, episodes):
    trials = LimitTrials(draft_for(limit_toy("Furnaces")).config)
    trials.time(steps=100, seconds=0.001)
    result = result_with(5, heat, ci95) | {"episodes": played}
    assert trials.next_episodes(result, may_be_best, wall_seconds=1) == episodes


def test_slow_episodes_are_played_again_only_as_far_as_the_run_can_afford():
    trials, close = LimitTrials(draft_for(limit_toy("Furnaces")).config), result_with(5, 0.95, 0.1)
    trials.time(steps=100, seconds=10)
    episodes = [trials.next_episodes(close, False, seconds) for seconds in (60, 1_500, 6_000)]
    assert episodes == [None, 25, 100]
    assert trials.next_episodes(close, True, 1_500) == 50


@pytest.mark.parametrize(
    ("limit", "words"),
    [(20, "keeps its limit (cost "), (1, "BREAKS its limit (cost ")],
)
def test_run_in_workers_says_how_it_stands(client, tmp_path, limit, words):
    keys = TINY | {"steps": 200, "collect__workers": True, "constraints": {"cost": limit}}
    training = Training(plan_for(limit_toy("Counted"), **keys), CPU)
    with an_actor(client.address):
        Learner(training, folder := new_folder(tmp_path), [client]).run(threading.Event())
    run = run_in(folder)
    # Episodes of 3 to 7 steps cost 2, 6, 6, 12 and 12.
    assert run.limits["cost"]["mean"] == pytest.approx(7.6, abs=1.5)
    assert training.normalizer.state["constraints/cost"][1] == pytest.approx(7.6 / 5, abs=0.3)
    assert words in outcome(run)
    assert ("No checkpoint" in outcome(run)) == (limit == 1)


def test_key_that_an_evaluation_never_sees_does_not_pass_for_kept():
    plan = plan_for(limit_toy("Furnaces"), constraints={"heat0": 1})
    scores = Scores([0.0], [1], [[0.0]], [0], [False], [{}], [{}], [False])
    words = "not beyond doubt, its limit (heat0 was reported by no step"
    assert words in limits_verdict(result_of(plan, scores)[LIMITS])
