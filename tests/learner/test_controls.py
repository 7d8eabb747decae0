"""Early stop, roll-back, kept checkpoints, warm starts and the records, without any service."""

from unittest.mock import Mock

import numpy as np
import pytest
import torch

import repertory
from repertory.agent.acting import snapshot
from repertory.errors import InputError
from repertory.planning.warm_start import WarmStart
from repertory.runs.checkpoint import Checkpoint
from repertory.runs.folder import RunFolder
from repertory.runs.weights_json import to_json
from repertory.v1.experience_pb2 import Report, Total
from repertory_learner.checkpointer import Checkpointer
from repertory_learner.evaluation.evaluator import Evaluator
from repertory_learner.evaluation.scoring_call import Scored
from repertory_learner.evaluation.selection import ModelSelection
from repertory_learner.reporting.rates import Rates
from repertory_learner.reporting.records import Records
from repertory_learner.reporting.reporter import Reporter
from repertory_learner.training import Training
from tests.algorithms.settings import SETTINGS
from tests.builders import CPU, a_batch, fit, plan_for, score_of
from tests.end_to_end.commands import lines
from tests.learning import Above, assert_learns


@pytest.fixture
def folder(tmp_path):
    folder = RunFolder(tmp_path / "run")
    folder.create()
    return folder


def new_training(algo="ppo", **keys):
    return Training(plan_for("Match", **SETTINGS[algo] | keys), CPU)


def scoring(mean_return, **more):
    return {"mean_return": mean_return, "episodes": 10, **more}


def update(training):
    training.learn(a_batch(training.plan), training.clock())


def test_run_stops_after_so_many_checks_without_enough_gain(folder):
    training = new_training(evaluation={"patience": 3, "min_gain": 1})
    selection, reasons = ModelSelection(training, folder, Records(folder)), []
    for score in [1, 0, 1.5, 2.5, 3, 2, 3.4]:
        selection.judge(training.checkpoint(), scoring(score))
        reasons.append(selection.stop_reason)
    assert reasons == [None] * 6 + ["patience"]
    assert selection.best_result["mean_return"] == 3.4


def test_patience_continues_over_a_resume_unless_it_ended_the_run(folder):
    training, reasons = new_training(evaluation={"patience": 2}), []
    for score in [5, 4, 4, 4]:
        training = Training(training.plan, CPU, training.checkpoint())
        selection = ModelSelection(training, folder, Records(folder))
        selection.judge(training.checkpoint(), scoring(score))
        reasons.append(selection.stop_reason)
    assert reasons == [None, None, "patience", None]


@pytest.mark.parametrize("algo", ["ppo", "td3"])
def test_fall_in_the_score_brings_back_the_best_networks_and_optimisers(folder, algo):
    training = new_training(algo, evaluation={"roll_back": 2})
    selection, states = ModelSelection(training, folder, Records(folder)), []
    for score in [1, 9, 7.5, 6.5]:
        update(training)
        selection.judge(training.checkpoint(), scoring(score))
        states.append(snapshot(training.trainer))
    np.testing.assert_equal(states[3], states[1])
    assert not np.array_equal(*(s["policy.network.layers.0.weight"] for s in states[1:3]))
    assert [line.get("rolled_back") for line in lines(folder.metrics)] == [None] * 3 + [True]
    assert training.counters.version == 4


def test_without_evaluations_the_score_is_the_mean_of_the_last_n_episodes(folder):
    evaluation = {"episodes": 0, "every": 1, "training_episodes": 3, "roll_back": 2, "patience": 2}
    training = new_training(evaluation=evaluation)
    selection, seen = ModelSelection(training, folder, Records(folder)), []
    evaluator = Evaluator(training, selection, client=None, on_done=None)
    for returns in [[50], [3, 4, 5], [9], [0, 0], [1], [], [5, 6, 7]]:
        training.count([Report(steps=1, episodes={"returns": returns})], epoch=1)
        update(training)
        evaluator.advance()
        latest, best = (x["mean_return"] for x in (selection.latest_result, selection.best_result))
        seen.append((latest, best, selection.stop_reason))
    # One lucky episode is no standard, and after a roll-back the mean starts afresh.
    assert seen[:5] == [(50, 50, None), (4, 4, None), (6, 6, None), (3, 6, None), (1, 6, None)]
    assert seen[5:] == [(1, 6, None), (6, 6, "patience")]
    assert sum("rolled_back" in line for line in lines(folder.metrics)) == 1


def test_check_with_no_new_episode_is_no_check(folder):
    training = new_training(evaluation={"episodes": 0, "every": 1, "training_episodes": 1})
    evaluator = Evaluator(training, ModelSelection(training, folder, Records(folder)), None, None)
    for returns in [[1], [], []]:
        training.count([Report(steps=1, episodes={"returns": returns})], epoch=1)
        update(training)
        evaluator.advance()
    assert training.counters.checks_without_gain == 0
    assert Checkpoint.load(folder.checkpoint("best")).counters["version"] == 1


@pytest.mark.parametrize(
    ("share", "expected"), [(None, range(100, 1001, 100)), (0.25, [100, 500, 900, 1000])]
)
def test_evaluations_play_at_most_their_share_and_never_miss_the_end(folder, share, expected):
    training = new_training(evaluation={"every": 100, "episodes": 2, "max_share": share})
    evaluator = Evaluator(training, ModelSelection(training, folder, Records(folder)), None, None)
    result = scoring(0, failed_episodes=0, intervals={})
    scored = Scored(result, agent_returns=(), steps=100, seconds=1)
    offered = []
    evaluator.call = Mock(is_busy=False, take=lambda: offered.pop() if offered else None)
    evaluator.call.start = lambda _: offered.append(scored)
    for steps in range(100, 1001, 100):
        training.counters.env_steps = steps
        update(training)
        evaluator.advance(regardless=steps == 1000)
    evaluator.advance()
    assert [line["env_steps"] for line in lines(folder.metrics)] == list(expected)


def test_only_the_newest_numbered_checkpoints_are_kept_beside_the_initial_one(folder):
    training = new_training(checkpoint_steps=400, keep_checkpoints=2)
    checkpointer, initial = (
        Checkpointer(training, folder, Records(folder)),
        snapshot(training.policy),
    )
    for _ in range(7):
        training.counters.env_steps += 200
        update(training)
        checkpointer.advance()
    checkpointer.save()
    names = sorted(path.stem for path in (folder.path / "checkpoints").iterdir())
    assert names == ["initial", "latest", "previous", "step-1200", "step-800"]
    assert Checkpoint.load(folder.checkpoint("step-800")).counters["version"] == 4
    np.testing.assert_equal(Checkpointer(training, folder, None).initial.parts["policy"], initial)
    assert repertory.load(folder.path, checkpoint="step-800").act([1.0]).shape == (1,)
    with pytest.raises(InputError, match="best, latest, previous, initial, step-800, step-1200"):
        repertory.load(folder.path, checkpoint="step-400")


def test_records_have_each_layers_distances_and_the_environments_numbers(folder):
    training, records = new_training(log_steps=10), Records(folder)
    reporter = Reporter(training, records, Rates(training), training.checkpoint())
    for total in (1, 5):
        training.trainer.critic.layers[1].weight.data[0, :4] += 1.5
        training.trainer.critic.layers[1].bias.data += 4
        training.counters.version += 1
        for _ in range(2):
            training.counters.env_steps += 5
            reporter.count([Report(totals={"info/speed": Total(sum=total, count=2)})])
            reporter.advance()
    first, _, second, weights = lines(folder.metrics)
    assert (first["info/speed"], second["info/speed"]) == (0.5, 2.5)
    for key, distance in [("from_initial", 10), ("from_previous", 5)]:
        assert {k: d for k, d in weights[key].items() if d} == {
            "critic.layers.1": pytest.approx(distance)
        }
        assert "policy.network.layers.0" in weights[key]


@pytest.mark.parametrize(("source", "algo"), [("ppo", "a2c"), ("td3", "td3"), ("td3", "ddpg")])
def test_warm_start_takes_weights_and_normaliser_but_no_counters(folder, source, algo):
    keys = {"normalize__observations": True, "algo__gamma": 0.5}
    trained, _ = assert_learns(plan_for("Match", **SETTINGS[source], **keys), 30, Above(4))
    trained.checkpoint().save(folder.checkpoint("best"))
    warm = new_training(algo, warm_start=str(folder.path), seed=7, **keys)
    assert score_of(warm) == score_of(trained) > 4
    np.testing.assert_equal(warm.normalizer.state, trained.normalizer.state)
    assert warm.counters.env_steps == warm.counters.updates == 0
    ours, theirs = warm.trainer.state_dict(), trained.trainer.state_dict()
    assert not any(value.any() for name, value in ours.items() if "optimizer" in name)
    if algo == "ddpg":  # Its one critic cannot be made from two.
        slow = ours["target_network.layers.0.weight"]
        torch.testing.assert_close(slow, theirs["policy.network.layers.0.weight"])
    else:
        critics = [name for name in ours if "critic" in name and "optimizer" not in name]
        assert critics and all(ours[name].equal(theirs[name]) for name in critics)  # noqa: PT018


def test_warm_start_takes_the_critics_of_a_run_that_imagined_nothing(folder):
    source = new_training("sac", algo__imagined_share=0)
    source.checkpoint().save(folder.checkpoint("latest"))
    warm = new_training("sac", warm_start=str(folder.path), seed=7)
    np.testing.assert_equal(snapshot(warm.trainer.critics), snapshot(source.trainer.critics))


def test_warm_start_knows_a_model_to_imagine_with_by_any_name(folder):
    source = new_training("sac", algo__imagined_share=0)
    source.checkpoint().save(folder.checkpoint("latest"))
    trainer = new_training("sac", seed=7).trainer
    trainer.dreamer, trainer.imagination = trainer.imagination, None
    WarmStart(str(folder.path)).load_critics(trainer)
    np.testing.assert_equal(snapshot(trainer.critics), snapshot(source.trainer.critics))


def test_deviations_stay_within_their_range_and_reach_a_warm_start_through_json(tmp_path):
    keys = {"normalize__observations": True, "algo__gamma": 0.5}
    for ends, scale in [([0.1, 2], 1), ([0.1, 0.25], 4), ([2, 3], 0.5)]:  # Its own is 1.
        trained = fit(plan_for("Match", **SETTINGS["ppo"], **keys, normalize__deviations=ends), 2)
        assert trained.policy.features.encoders[0].deviation == pytest.approx(scale, rel=0.05)
    (path := tmp_path / "weights.json").write_text(to_json(trained.checkpoint()))
    assert plan_for("Match", warm_start=str(path)).config.normalize.deviations == ends
    with pytest.raises(InputError, match="the least and then the greatest"):
        plan_for("Match", normalize__deviations=[2, 1])


def test_warm_start_that_does_not_fit_is_refused(folder):
    with pytest.raises(InputError, match=r"warm_start: .* has no checkpoint yet"):
        new_training(warm_start=str(folder.path))
    new_training().checkpoint().save(folder.checkpoint("latest"))
    with pytest.raises(InputError, match=r"layers.0.bias is \(1, 16\), and ours is \(1, 4\)"):
        new_training(warm_start=str(folder.path), network__hidden=[4])
