"""What is printed as a score is the policy's, and says what it is of."""

import json
import statistics
import threading
from pathlib import Path

import numpy as np
import pytest

from repertory.cli.outcome import outcome
from repertory.config.schema import AgentsConfig
from repertory.multi_agent.rivalry import may_be_rivals
from repertory.planning.resolve import resolve
from repertory.runs.checkpoint import Checkpoint, save_latest
from repertory.runs.folder import RunFolder
from repertory.runs.results import run_in
from repertory_learner.checkpointer import Checkpointer
from repertory_learner.evaluation.final_score import FinalScore, final_episodes
from repertory_learner.evaluation.selection import ModelSelection
from repertory_learner.loop import Learner
from repertory_learner.reporting.records import Records
from repertory_learner.training import Training
from tests.builders import CPU, draft_for, game, plan_for
from tests.cli.folders import recorded, scored
from tests.end_to_end.commands import lines
from tests.learner.test_loop import SMALL, an_actor, new_folder, running
from tests.scoring_toys import scoring_toy
from tests.waiting import until


def stored(path, name, kwargs=None, **keys):
    plan = plan_for(scoring_toy(name), kwargs, **keys)
    (folder := RunFolder(Path(path))).create()
    folder.settle(plan.config.model_dump(mode="json"), plan.spaces.json)
    save_latest(Training(plan, CPU).checkpoint(), folder)
    return folder


@pytest.fixture
def train(client, tmp_path):
    """Starts or continues one run, in this process."""
    folder = new_folder(tmp_path)

    def train(name, kwargs=None, stop=None, **keys):
        plan = plan_for(scoring_toy(name), kwargs, **SMALL | {"steps": 100} | keys)
        latest = folder.checkpoint("latest")
        training = Training(plan, CPU, Checkpoint.load(latest) if latest.exists() else None)
        with an_actor(client.address):
            Learner(training, folder, [client]).run(stop or threading.Event())
        return folder

    return train


def test_luck_in_choosing_the_best_is_not_reported(train):
    evaluation = {"every": 1, "episodes": 1, "final_episodes": 400}
    folder = train("Coin", steps=1500, evaluation=evaluation)
    run = run_in(folder)
    # One episode scores at least 1 or at most -1. The mean of 400 has a standard error of 0.087.
    assert abs(Checkpoint.load(folder.checkpoint("best")).counters["mean_return"]) >= 1
    assert (abs(run.best_return) < 0.4, run.ci95) == (True, pytest.approx(0.17, abs=0.03))
    assert "(95%) on 400 fresh episodes" in outcome(run)


def test_closing_line_gives_the_measure_the_failures_and_the_key_that_prices_them(train):
    evaluation = {"measure": "info/loss", "minimize": True, "final_episodes": 50}
    run = run_in(train("Brittle", evaluation=evaluation))
    assert (run.best_return, run.failed_episodes) == (pytest.approx(-2.8), 10)
    for part in (
        "a mean loss of 1 +/- 0 and a mean return of -2.8",
        "(10 failed)",
        "failure_reward",
    ):
        assert part in outcome(run)


def test_signal_during_the_final_score_leaves_a_run_that_a_resume_scores(train, monkeypatch):
    stop = threading.Event()
    with monkeypatch.context() as patch:
        patch.setattr(FinalScore, "advance", lambda _: stop.set())
        folder = train("Metered", {"server": "ab"}, stop)
    assert (folder.summary["status"], folder.summary["best_return"]) == ("interrupted", None)
    train("Metered", {"server": "ab"})
    assert (folder.summary["status"], folder.summary["best_return"]) == ("finished", 6)


def test_changed_task_has_its_best_scored_again(train):
    train("Endless", env__max_episode_steps=9)
    folder = train("Endless", env__max_episode_steps=4, steps=300)
    best = Checkpoint.load(folder.checkpoint("best"))
    assert (best.counters["mean_return"], folder.summary["best_return"]) == (4, 4)
    assert best.counters["env_steps"] >= 300
    assert json.loads(best.config)["env"]["max_episode_steps"] == 4


def test_mean_of_training_episodes_says_that_it_leaves_out_failed_ones(client, tmp_path):
    plan = plan_for("Faulty", {"every": 2}, evaluation__episodes=0, steps=10**9, **SMALL)
    training, folder = Training(plan, CPU), new_folder(tmp_path)
    with an_actor(client.address), running(Learner(training, folder, [client]).run):
        until(lambda: training.counters.updates and client.status().faults)
    assert "leaves such episodes out. If the policy causes that" in outcome(run_in(folder))


def test_training_episodes_never_pass_for_evaluations(train, command):
    folder = train("Metered", {"server": "ab"}, evaluation__episodes=0)
    assert "training episodes, with exploration, had a mean return of 6" in outcome(run_in(folder))
    assert not [x for x in lines(folder.metrics) if "evaluation_return" in x]

    older = recorded("older", [scored(9, 5.0)], episodes=[(1, 9, 5.0)])
    older.settle({"env": {"id": "Maze-v0"}, "evaluation": {"episodes": 0}}, None)
    command("plot", "older", "--out", "older.svg")
    assert Path("older.svg").read_text().count("None recorded") == 1


@pytest.mark.parametrize(
    ("wall_seconds", "episode_seconds", "is_hurried", "episodes"),
    [(5, 0.01, False, 100), (6000, 10, False, 30), (60, 60, False, 10), (60, 0.5, True, 0)],
)
def test_final_score_costs_a_small_share_of_the_run(
    wall_seconds, episode_seconds, is_hurried, episodes
):
    training = Training(plan_for("Match"), CPU)
    training.counters.wall_seconds = wall_seconds
    assert final_episodes(training, episode_seconds, is_hurried) == episodes


@pytest.mark.parametrize("name", ["Brittle", "brittle_vector"])
def test_failed_seed_counts_with_what_it_had_earned(command, name):
    stored("run", name)
    result = json.loads(command("evaluate", "run", "--json", "--episodes=10", "--seed=1").out)
    assert result["returns"] == [-3, -3, -3, -3, -2] * 2
    assert result["failed_episodes"] == 2
    assert "(1 failed)" in command("evaluate", "run", "--episodes=6").out


def test_policy_that_fails_is_not_best_though_failing_costs_less(command, tmp_path):
    training, folder = Training(plan_for("Match", target_return=-2.9), CPU), new_folder(tmp_path)
    selection = ModelSelection(training, folder, Records(folder))
    for mean, failed in [(-3.5, 3), (-3, 0), (-2.8, 2)]:
        result = {"mean_return": mean, "episodes": 10, "failed_episodes": failed}
        selection.judge(training.checkpoint(), result)
    assert (selection.best_result["mean_return"], selection.stop_reason) == (-3, None)

    stored("runs/sound", "Brittle", {"every": 0})
    stored("runs/brittle", "Brittle", {"every": 5})
    groups = json.loads(command("compare", "runs", "--json", "--episodes=11").out)
    assert [(x["paths"], x["failed_episodes"]) for x in groups] == [
        (["runs/sound"], 0),
        (["runs/brittle"], 2),
    ]


def test_interval_of_few_episodes_is_students(command):
    stored("run", "Coin")
    result = json.loads(command("evaluate", "run", "--json", "--episodes=3").out)
    error = statistics.stdev(result["returns"]) / 3**0.5
    assert (result["ci95"], error > 0) == (pytest.approx(4.303 * error), True)


@pytest.mark.slow
def test_episode_is_cut_only_where_the_task_has_no_limit(command):
    stored("run", "marathon", network__hidden=[])
    result = json.loads(command("evaluate", "run", "--json", "--episodes=1").out)
    assert (result["returns"], result["cut_episodes"]) == ([30_050], 0)


def test_best_of_rivals_with_no_declared_sides_is_the_latest(tmp_path):
    training, folder = Training(plan_for(game("Shifts")), CPU), new_folder(tmp_path)
    selection = ModelSelection(training, folder, Records(folder))
    for version, returns in enumerate([[9, 9, -1, -1], [1, 1, -5, -5]]):
        training.counters.version = version
        result = {"mean_return": np.mean(returns), "episodes": 1}
        selection.judge(training.checkpoint(), result, [returns])
    assert Checkpoint.load(folder.checkpoint("best")).counters["version"] == 1
    assert "agents.teams" in training.warnings.latest[0]


def test_named_measure_chooses_best_among_agents_that_earn_differently(tmp_path):
    draft = draft_for(game("Shifts"), evaluation={"measure": "info/delay", "minimize": True})
    plan = resolve(draft, plan_for(game("Shifts")).spaces)
    training, folder = Training(plan, CPU), new_folder(tmp_path)
    selection = ModelSelection(training, folder, Records(folder))
    for version, delay in enumerate([3, 1, 2]):
        training.counters.version = version
        result = {"mean_return": 4, "episodes": 1, "info": {"delay": delay}}
        selection.judge(training.checkpoint(), result, [[9, 9, -1, -1]])
    assert Checkpoint.load(folder.checkpoint("best")).counters["version"] == 1
    assert not training.warnings.latest


def test_agents_that_earn_alike_or_are_one_team_are_no_rivals():
    common, own = np.random.default_rng(0).normal(size=(2, 10))
    undeclared, one_team = AgentsConfig(), AgentsConfig(teams={"all": ["fox", "hen"]})
    for config, names, returns, expected in [
        (undeclared, ["speaker", "listener"], [common, common], False),
        (undeclared, ["agent_0", "agent_1"], [common, common + own], False),
        (undeclared, ["player_0", "player_1"], [common, 1 - common], True),
        (undeclared, ["fox", "hen"], [common, own], True),
        (one_team, ["fox", "hen"], [common, own], False),
    ]:
        assert may_be_rivals(config, names, np.transpose(returns).tolist()) == expected


def test_checkpoints_that_were_asked_for_stay(tmp_path):
    folder, counted = new_folder(tmp_path), 0
    for every in (100, None):  # The second is a resume that no longer asks for any.
        training = Training(plan_for("Match", checkpoint_steps=every), CPU)
        checkpointer = Checkpointer(training, folder, Records(folder))
        for _ in range(5):
            training.counters.env_steps = counted = counted + 100
            checkpointer.advance() if every else checkpointer.save()
    kept = [int(path.stem.removeprefix("step-")) for path in folder.numbered_checkpoints()]
    assert kept == [100, 200, 300, 400, 500, 800, 900, 1000]


def test_paths_mean_what_they_meant_when_they_were_typed(command, tmp_path):
    stored(tmp_path / "runs/a", "Roaming")
    stored(tmp_path / "runs/b", "Roaming", seed=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        command("evaluate", "runs/a", "--episodes=1", "--record=seen.npz")
        assert (tmp_path / "seen.npz").exists()
        assert json.loads(command("compare", "runs", "--json", "--episodes=1").out)[0]["runs"] == 2


def test_score_of_a_stored_run_with_a_running_normaliser_comes_with_its_flaw(command):
    stored("run", "Coin", env={"wrappers": ["NormalizeReward"], "strict": False})
    assert "set normalize.rewards" in command("evaluate", "run", "--episodes=1").err
