"""An operator's or a filter's action is stored and learned from, and never passes for skill."""

from pathlib import Path

import numpy as np
import pytest
import torch

from repertory.cli.display import help_note
from repertory.config.schema import EvaluationConfig
from repertory.envs.outputs.actions_taken import refuse_in_game
from repertory.errors import RepertoryError
from repertory.evaluation.play import finish, play
from repertory.evaluation.recording import Recording
from repertory.evaluation.scores import as_message, result_of, scores_in
from repertory.experience.rows import CORRECTED, is_step
from repertory.extend import transition_minibatches
from repertory.transforms.corrections import lessons
from repertory_learner.modes.assembly import BatchAssembly
from repertory_learner.training import Training
from repertory_replay.limiter import Limiter
from tests.builders import CPU, Rollout, acting_of, copies_of, explored, fit, plan_for, windows_in

TOYS = Path(__file__).parents[1] / "corrected_toys.py"
REINFORCE = f"{Path(__file__).parents[2] / 'examples' / 'reinforce.py'}:REINFORCE"
HELPED, THROTTLE, TAUGHT = (f"{TOYS}:{name}" for name in ("Helped", "Throttle", "Taught"))
OVERRULED = f"{TOYS}:Overruled"
SMALL = {"collect": {"streams": 2, "block_length": 20}, "network__hidden": [16]}
OFF_POLICY = {"warmup_steps": 0, "batch_size": 32, "updates_per_fetch": 8, "learning_rate": 0.01}


@pytest.fixture
def quick_critics(monkeypatch):
    """A toy's critic knows all there is after a few updates."""
    monkeypatch.setattr(lessons, "_DENSE_STEPS", 50)


def steps_of(name, kwargs=None, **keys):
    """A round's steps, which of them are flagged, and the blocks' reports."""
    rollout = Rollout(plan_for(name, kwargs, **{"algo": "ppo", **SMALL, **keys}))
    blocks = rollout.blocks()
    rows = rollout.segments(blocks)[:, rollout.plan.layout.new_rows]
    steps = rows[is_step(rows["flags"])]
    return steps, steps["flags"] & CORRECTED != 0, [block.report for block in blocks]


def transformed(plan):
    """A round's windows, and the batch that an update gets of them."""
    windows, training = windows_in(Rollout(plan).segments(), plan.layout), Training(plan, CPU)
    batch = BatchAssembly(training).batch(windows)
    return training, training.transforms.on_batch(batch, training.clock())


def alone(training, name, **kwargs):
    copies = copies_of(name, kwargs, count=20)
    scores = finish(play(copies, acting_of(training).player(), range(20), 10))
    return result_of(training.plan, scores)


@pytest.mark.parametrize(
    ("space", "stored"), [("box", [11, 20]), ("discrete", 2), ("dict", [1, 3])]
)
@pytest.mark.parametrize(
    ("name", "kwargs"),
    [
        ("Helped", {}),
        ("Helped", {"key": "teleop_action"}),
        ("helped_vector", {"mode": "NextStep"}),
        ("helped_vector", {"mode": "SameStep", "key": "action_intervention"}),
    ],
)
def test_action_taken_is_stored_flagged_and_counted(name, kwargs, space, stored):
    steps, is_corrected, reports = steps_of(f"{TOYS}:{name}", {"space": space, **kwargs})
    assert (is_corrected == np.isin(steps["observation"][:, 0], (1, 3))).all()
    assert (steps["action"][is_corrected] == stored).all()
    assert sum(report.corrected_steps for report in reports) == is_corrected.sum() > 0
    assert {count for report in reports for count in report.episodes.corrected_steps} == {2}
    assert not any("action" in name for report in reports for name in report.totals)


def test_filter_that_changes_the_action_in_place_is_noticed():
    steps, is_corrected, _ = steps_of(f"{TOYS}:ClipsInPlace")
    assert is_corrected.all()
    assert (steps["action"] == 12).all()


def test_report_from_beneath_a_rescaling_wrapper_is_rescaled():
    wrapper = {"id": "RescaleAction", "kwargs": {"min_action": -1, "max_action": 1}}
    steps, is_corrected, _ = steps_of(HELPED, {"taken": [15, 20]}, env__wrappers=[wrapper])
    assert (is_corrected == (steps["reward"] == 10)).all()
    assert (steps["action"][is_corrected] == [0, 1]).all()


def test_residual_stores_what_it_should_have_added():
    controller = {"id": f"{TOYS}:middle", "residual": 0.25}
    steps, is_corrected, _ = steps_of(HELPED, {"taken": [16, 20]}, controller=controller)
    assert (is_corrected == (steps["reward"] == 10)).all()
    # A bound adds a quarter of the range, 2.5. So 1 is 0.4 of the way to it, and 5 twice the way.
    assert (steps["action"][is_corrected] == [17, 25]).all()


@pytest.mark.parametrize(
    ("space", "taken", "words"),
    [
        ("box", [11], r"is \[11\]. Its action must have the shape \(2,\)"),
        ("box", "left", "Return an action of Box"),
        ("discrete", 4, "is 4. That is outside the action space"),
    ],
)
def test_bad_action_taken_is_named(space, taken, words):
    with pytest.raises(RepertoryError, match=f'info."action_taken". .*{words}'):
        steps_of(HELPED, {"space": space, "taken": taken})


def test_game_refuses_corrections():
    refuse_in_game([{"action_taken": None}, {"is_intervention": False, "teleop_action": 1}])
    with pytest.raises(RepertoryError, match="for a single agent"):
        refuse_in_game([{}, {"action_taken": 1}])


@pytest.mark.parametrize("memory", [{}, {"network__lstm": 4, "algo__sequence_length": 4}])
def test_n_step_return_ends_where_the_operator_takes_over(memory):
    algo = {"name": "dqn", "n_step": 3, "gamma": 0.5, "updates_per_fetch": 1}
    plan = plan_for(HELPED, {"space": "discrete", "helped": [2]}, algo=algo, **memory, **SMALL)
    training, batch = transformed(plan)
    (part,) = transition_minibatches(batch, plan.settings, training.policy)
    found = set(zip(part.reward.tolist(), part.discount.tolist(), strict=True))
    # From steps 0 and 1, the policy's own value follows. The operator's step leads to the end.
    assert found - {(0, 0)} == {(1.5, 0.25), (1, 0.5), (10.5, 0), (1, 0)}


def test_corrections_are_drawn_into_later_batches():
    plan = plan_for(HELPED, algo="sac", **SMALL)
    windows = windows_in(Rollout(plan).segments(), plan.layout)
    is_corrected = windows["flags"][:, 0] & CORRECTED != 0
    assembly, own = BatchAssembly(Training(plan, CPU)), windows[~is_corrected][:6]
    assert assembly.batch(own).reward[0].tolist() == [1] * 6
    assembly.batch(windows)
    assert sorted(assembly.batch(own).reward[0].tolist()) == [1, 1, 1, 10, 10, 10]


def test_on_policy_update_leaves_corrected_steps_out():
    _, batch = transformed(plan_for(HELPED, algo="ppo", normalize__rewards=False, **SMALL))
    assert batch.reward[batch.is_step].unique().tolist() == [1]


@pytest.mark.parametrize("name", ["ppo", "a2c", "impala", REINFORCE])
def test_on_policy_imitates_an_operator_where_no_reward_teaches(name):
    training = fit(plan_for(TAUGHT, algo={"name": name, "learning_rate": 0.02}, **SMALL), 15)
    assert alone(training, TAUGHT, lessons=0)["info"]["agrees"] == 1


def test_policy_surpasses_an_operator_who_has_left():
    algo = {"name": "dqn", "epsilon_decay_steps": 1_000, "target_period": 8, **OFF_POLICY}
    keys = {**SMALL, "collect": {"streams": 2, "block_length": 100}}
    training = fit(plan_for(TAUGHT, {"lessons": 100, "pays": True}, algo=algo, **keys), 30)
    assert training.counters.corrected_steps > 100
    assert alone(training, TAUGHT, lessons=0, pays=True)["mean_return"] == 1


@pytest.mark.parametrize("name", ["sac", "td3", "dqn"])
def test_policy_does_not_lean_on_a_safety_filter(name, quick_critics):
    """No step ever crashes, and the more throttle the better, as far as any has been tried."""
    kwargs = {"is_discrete": name == "dqn"}
    algo = {"name": name, **OFF_POLICY} | ({"epsilon_decay_steps": 200} if name == "dqn" else {})
    training = fit(plan_for(THROTTLE, kwargs, algo=algo, steps=1_000, **SMALL), 40)
    assert alone(training, THROTTLE, is_filtered=False, **kwargs)["mean_return"] > -2.6


@pytest.mark.parametrize("name", ["sac", "dqn"])
def test_policy_surpasses_a_poor_operator_who_never_leaves(name, quick_critics):
    kwargs, algo = {"is_discrete": name == "dqn"}, {"name": name, **OFF_POLICY}
    training = fit(plan_for(OVERRULED, kwargs, algo=algo, steps=1_000, **SMALL), 40)
    # The operator's throttle scores -3, and the best one -2.
    assert alone(training, THROTTLE, **kwargs)["mean_return"] > -2.6


def test_corrections_narrow_the_noise_that_causes_them():
    """The share of actions that the filter would brake swings from one fetch to the next."""
    shares = []

    def note_share(training):
        shares.append((explored(training, streams=200, steps=1) > 0.3).mean())

    fit(plan_for(THROTTLE, algo={"name": "sac", **OFF_POLICY}, **SMALL), 25, note_share)
    assert sum(shares[10:]) / 15 < 0.1


def test_training_without_corrections_draws_no_random_number():
    plan = plan_for(HELPED, {"helped": []}, algo="sac", **SMALL)
    training, batch = transformed(plan)
    rng = np.random.default_rng(0)
    before = rng.bit_generator.state, torch.get_rng_state().tolist()
    windows = np.zeros((4, 2), plan.layout.dtype)
    assert training.transforms["corrections"].on_windows(windows, rng) is windows
    training.transforms.after_update(None, training.clock())
    assert (rng.bit_generator.state, torch.get_rng_state().tolist()) == before
    assert not batch.fields


def test_corrected_steps_shorten_the_warm_up_and_earn_no_more_after_it():
    limiter = Limiter(ratio=2, band=100, balance=-2 * 100)
    balances = []
    for steps, corrected in ((10, 3), (10, 10), (10, 10)):
        limiter.earn(steps, corrected)
        balances.append(limiter.balance)
    assert balances == [-2 * (100 - 7 - 30), 0, 2 * 10]


def test_evaluation_tells_episodes_without_help_apart_and_records_what_was_done():
    plan = plan_for(HELPED, {"every": 4}, algo="ppo", **SMALL)
    recording, copies = Recording(plan.spaces), copies_of(HELPED, {"every": 4}, count=2)
    player = acting_of(Training(plan, CPU)).player()
    scores = finish(play(copies, player, range(4), 10, recording))
    result = result_of(plan, scores_in([as_message(scores)]))
    assert result["mean_return"] == (22 + 4 + 4 + 4) / 4
    assert help_note(result) == " (12% of steps corrected, return 4 in 3 episodes without help)"
    assert result["largest_correction"] == pytest.approx(0.5 / 4, abs=0.01)  # From 15 to 20.
    recording.keep()
    assert recording.arrays(scores)["action"][[1, 3]].tolist() == [[11, 20]] * 2


def test_less_help_beats_any_score_and_the_score_decides_among_like_shares():
    results = [(-90, 0), (-60, 0.01), (-20, 0.21), (-30, 0.2), (-5, 0.9), (0, 1)]
    rank = EvaluationConfig().rank
    ranks = [rank({"mean_return": mean, "corrected_share": share}) for mean, share in results]
    assert ranks == sorted(ranks, reverse=True)
    grazing = {"mean_return": -8, "corrected_share": 0.07, "largest_correction": 0.03}
    assert rank(grazing) > rank({"mean_return": -12}) > rank(grazing | {"largest_correction": 1})
