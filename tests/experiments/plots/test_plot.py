from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from repertory.experiments.plots.curves import Curve, band, combined, smoothed
from repertory.experiments.plots.history import read_history
from repertory.runs.groups import by_environment
from repertory.runs.listing import find_runs
from tests.cli.folders import line, recorded, scored

EPISODES = [(1, 100, 1.0), (1, 200, 2.0)]


def curve(points):
    return Curve(*np.array(list(points.items()), float).T)


def points(found):
    return list(zip(found.steps.tolist(), found.values.tolist(), strict=True))


def texts(svg):
    return {text.text.strip() for text in ElementTree.parse(svg).findall(".//{*}text")}


def labels(root):
    groups = by_environment(find_runs([root])[0])
    return {env: [group.label for group in found] for env, found in groups.items()}


def test_later_epoch_replaces_all_that_followed_its_checkpoint(tmp_path):
    episodes = [(1, 100, 1), (1, 200, 2), (1, 300, 3), (1, 400, 4), (2, 250, 9)]
    folder = recorded(tmp_path, [scored(100, 1), scored(300, 3)], episodes)
    with folder.episodes.open("a") as file:
        file.write('{"epoch": 2, "env_steps": 300, "return": 1')
    history = read_history(folder)
    assert points(history["episodes"]["return"]) == [(100, 1), (200, 2), (250, 9)]
    assert points(history["evaluation"]["evaluation_return"]) == [(100, 1)]


def test_clean_resume_loses_nothing_and_repeats_nothing(tmp_path):
    folder = recorded(tmp_path, [scored(200, 5), scored(200, 6, epoch=2)], [*EPISODES, (2, 300, 3)])
    history = read_history(folder)
    assert points(history["episodes"]["return"]) == [(100, 1), (200, 2), (300, 3)]
    assert points(history["evaluation"]["evaluation_return"]) == [(200, 6)]


def test_smoothing_is_centred_on_each_step():
    smooth = smoothed(curve({10: 0, 20: 3, 30: 9, 100: 5}), share=0.2)
    assert points(smooth) == [(10, 1.5), (20, 4), (30, 6), (100, 5)]


def test_band_covers_only_the_steps_that_all_runs_reached():
    shared = band([curve({0: 0, 20: 20}), curve({10: 30, 30: 50}), curve({0: 2, 40: 2})])
    assert shared.steps.tolist() == [10, 20]
    assert shared.mean == pytest.approx([42 / 3, 62 / 3])
    assert (shared.low.tolist(), shared.high.tolist()) == ([2, 2], [30, 40])


def test_distances_of_layers_add_in_squares():
    assert points(combined([curve({1: 3, 2: 5}), curve({1: 4, 2: 12})])) == [(1, 5), (2, 13)]


def test_seeds_are_grouped_and_labels_say_what_differs(tmp_path):
    for seed in (1, 2):
        recorded(tmp_path / f"a{seed}", seed=seed, gamma=0.9, passes=4)
    recorded(tmp_path / "b", seed=1, gamma=0.5, passes=4)
    recorded(tmp_path / "c", seed=1, name="dqn", gamma=0.1)
    recorded(tmp_path / "d", env="Other-v0", gamma=0.3)
    assert labels(tmp_path) == {
        "Maze-v0": [
            "ppo, algo.gamma=0.9 (2 seeds)",
            "ppo, algo.gamma=0.5 (seed 1)",
            "dqn (seed 1)",
        ],
        "Other-v0": ["ppo (seed 0)"],
    }


def test_label_stays_short_when_many_keys_differ(tmp_path):
    for value in (1, 2):
        recorded(tmp_path / str(value), **dict.fromkeys("abcde", value))
    assert labels(tmp_path)["Maze-v0"][1] == "ppo, algo.a=2, 4 more keys differ (seed 0)"


def test_one_run_shows_layers_and_diagnostics_under_their_own_names(command):
    layers = {"policy.0": 1.0, "_critic.0": 2.0}
    values = {"entropy": 1.0, "q_value": None, r"info/$\oops^$": 2, "final_info/a\x1b": 1}
    weights = line("weights", 100, from_initial=layers, from_previous=layers)
    recorded("run", [line("training", 100, **values), weights], EPISODES)
    assert command("plot", "run", "--out", "new/p.svg", "--weights").out == "Wrote new/p.svg\n"
    shown = texts("new/p.svg")
    assert {
        *layers,
        "entropy",
        r"info/$\oops^$",
        r"Training a\x1b at the last step, smoothed",
        "None recorded",
    } <= shown
    assert "q_value" not in shown


def test_folder_stands_for_its_runs_old_and_new(command):
    weights = line("weights", 100, from_initial={"a": 1}, from_previous={"a": 1})
    recorded("runs/old", [scored(50, 1)], EPISODES, seed=1)
    recorded("runs/new", [scored(150, 1), weights], EPISODES, seed=2)
    recorded("runs/empty", seed=3)
    printed = command("plot", "runs", "runs/old", "--out", "p.svg", "--weights")
    assert {"ppo (2 seeds)", "Weights: L2 distance from the initial ones"} <= texts("p.svg")
    assert "runs/empty has recorded nothing" in printed.err


def test_plot_says_where_it_went_and_is_of_the_kind_named(command):
    recorded("run", episodes=EPISODES)
    assert command("plot", "run").out == "Wrote run/plot.png\n"
    assert Path("run/plot.png").read_bytes().startswith(b"\x89PNG")
    command("plot", "run", "--out", "p.PDF")
    assert Path("p.PDF").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--out", "p.doc"], "must end in .png, .svg or .pdf"),
        (["run", "--out", "run/run.json/p.svg"], "Choose another --out"),
        (["run/logs"], "No run was found in run/logs"),
        (["empty"], "has recorded nothing yet"),
    ],
)
def test_plot_that_cannot_be_made_is_refused(command, arguments, message):
    recorded("run", episodes=EPISODES)
    recorded("empty")
    assert message in command("plot", *arguments, status=2).err


def test_measures_scenarios_stages_and_bands_are_named_and_weights_are_not_drawn(command):
    own = {"success_rate": 0.5, "info": {"fuel": 3}}
    evaluation = scored(150, 1) | own | {"scenarios": {"storm": {"mean_return": 0, **own}}}
    weights = line("weights", 100, from_initial={"a": 1}, from_previous={"a": 1})
    for seed in (1, 2):
        recorded(
            f"runs/{seed}", [line("stage", 90, stage=2), evaluation, weights], EPISODES, seed=seed
        )
    command("plot", "runs/1", "--out", "one.svg")
    command("plot", "runs", "--out", "both.svg")
    titles = {"Evaluation success rate", "Evaluation fuel at the last step"}
    assert titles | {"stage 2", "scenario storm"} <= texts("one.svg")
    assert titles | {"Evaluation return in scenario storm"} <= texts("both.svg")
    assert any(text.startswith("Band: ") for text in texts("both.svg"))
    assert not any("Weights" in text for text in texts("one.svg") | texts("both.svg"))
